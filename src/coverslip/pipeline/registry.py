"""A study's registered models, as commands and notebooks reach them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json
from coverslip.core.git import user_name
from coverslip.core.settings import read_yaml
from coverslip.mlops.gate.policy import Policy
from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.mlops.promotion.champion_store import ChampionStore
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry, Version, open_registry
from coverslip.pipeline.project import Project

if TYPE_CHECKING:
    from coverslip.inference.model import Model


class StudyRegistry:
    """The registry, champion and gate of one study in one project."""

    def __init__(self, project: Project, registry: Registry) -> None:
        self.project, self.registry, self.study = project, registry, registry.study
        self.audit = Audit(registry, project.scorings(self.study))
        folder = project.registry(self.study)
        self.champions = ChampionStore(registry, self.audit, folder, user_name(project.root))

    @cached_property
    def policy(self) -> Policy:
        path = self.project.policy_file(self.study)
        return Policy.parse(read_yaml(path), path) if path.exists() else Policy()

    def candidate(self, reference: str | int | None = None) -> Version:
        """Find the version named, or else the one that `dvc repro` last registered here."""
        receipt = self.project.work(self.study) / "registration.json"
        if reference is None:
            reference = read_json(receipt)["model_hash"] if receipt.exists() else "latest"
        return self.champion() if reference == "champion" else self.registry.resolve(reference)

    def champion(self) -> Version:
        """Return the champion that git and the registry agree on."""
        if version := self.champions.champion():
            return version
        first = "" if self.registry.versions() else "`dvc repro`, and then "
        raise CoverslipError(
            f"{self.study} has no champion. Run {first}`coverslip promote {self.study}`."
        )

    def current_champion(self, version: Version) -> Version | None:
        """Find what `version` would replace: git's champion or, if it is that, the live one."""
        named = ChampionFile.read(self.champions.path).champion
        live = self.registry.live() if named == version.hash else None
        return live or self.champions.named()


@contextmanager
def open_study_registry(project: Project, study: str) -> Iterator[StudyRegistry]:
    """Open a study's models. A store failure within the block becomes a `CoverslipError`."""
    with open_registry(project.location, project.require(study)) as registry:
        yield StudyRegistry(project, registry)


def load_model(study: str, version: str | int = "champion", project: Path | str = ".") -> Model:
    """Load a registered model, and check its files against its hash.

    Args:
        study: The study's name, or a version's, such as `er/3`.
        version: `champion`, `latest`, a version number or a model hash.
        project: Any folder of the project.

    Example:
        >>> load_model("er").name  # doctest: +SKIP
        'er/1'
    """
    study, _, named = study.partition("/")
    version = named or version
    with open_study_registry(Project.find(project), study) as models:
        return models.registry.load(models.candidate(version))


def following_champion(study: str, project: Path | str = ".") -> Callable[[], Model]:
    """Make a function that returns the champion, reloaded only when git's file names another."""
    found = Project.find(project)

    @lru_cache(maxsize=1)
    def load(_named: str | None) -> Model:
        return load_model(study, project=found.root)

    return lambda: load(ChampionFile.read(found.registry(study) / "champion.yaml").champion)


def find_lineage(project: Project, reference: str) -> dict[str, Any]:
    """Find the lineage of `<study>`, of `<study>/<version>`, or of a model hash in any study."""
    study, _, version = reference.rpartition("/")
    if reference in project.studies:
        study, version = reference, ""
    for name in [study] if study else project.studies:
        with open_study_registry(project, name) as models:
            if study or any(
                len(version) >= 8 and v.hash.startswith(version) for v in models.registry.versions()
            ):
                found = models.candidate(version or None)
                if lineage := models.registry.record(found, "lineage.json"):
                    return {"version": str(found), **lineage}
                raise CoverslipError(f"The registry has lost the lineage of {found}.")
    raise CoverslipError(f"No study has a model '{reference}'. Give STUDY/VERSION or a model hash.")
