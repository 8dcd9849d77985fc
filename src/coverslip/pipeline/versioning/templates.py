"""The files that a new project starts with."""

from pathlib import Path

from coverslip.core.hashing import files_below

TEMPLATES = Path(__file__).parents[1] / "templates"


def template_files(kind: str) -> dict[Path, Path]:
    """List the files of the template `project` or `demo`, by their place in a project.

    A template spells some dots as `dot-`, since packaging tools skip hidden files, and DVC would
    take a `.dvc` file here for its own.
    """
    folder = TEMPLATES / kind
    return {Path(str(p.relative_to(folder)).replace("dot-", ".")): p for p in files_below(folder)}
