"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from coverslip.core.errors import CoverslipError

Study = Annotated[str, typer.Argument(help="A study in pipelines/.", show_default=False)]
Slides = Annotated[
    list[Path], typer.Argument(help="Slides, or folders of them.", show_default=False)
]
Out = Annotated[Path, typer.Option(help="The folder to write into.", show_default=False)]
Live = Annotated[str, typer.Option("--version", help="A number, a model hash, or latest.")]
Candidate = Annotated[
    str | None,
    typer.Option("--version", help="A number or model hash. Default: the last from `dvc repro`."),
]
SlideMpp = Annotated[
    list[str] | None,
    typer.Option(
        help="Microns per pixel: 0.5 for slides whose header has none, or ID=0.5 to override one."
    ),
]
AllowFailures = Annotated[
    int, typer.Option(min=0, help="Exit 0 with up to this many failed slides.")
]
Tissue = Annotated[
    Path | None, typer.Option(help="A folder of <slide>.geojson that replace the tissue masks.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1.")]


def pixel_sizes(given: list[str] | None) -> dict[str, float]:
    """Parse --slide-mpp into sizes by slide id; `*` is any slide without one of its own."""
    sizes = {}
    for text in given or []:
        slide, _, value = text.rpartition("=")
        try:
            sizes[slide or "*"] = float(value)
        except ValueError:
            raise CoverslipError(f"--slide-mpp '{text}': write 0.5, or SLIDE_ID=0.5.") from None
    return sizes
