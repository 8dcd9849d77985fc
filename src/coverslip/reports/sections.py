"""The parts of a report that a method writes for itself."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coverslip.core.files import read_json, write_json

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_ROWS_SHOWN = 30


@dataclass(frozen=True)
class Figure:
    """A picture, as RGB pixels or as a PNG file's bytes."""

    image: np.ndarray | bytes
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph, tables by their titles, and pictures."""

    title: str
    text: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    figures: Sequence[Figure] = ()


def _shown(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() or abs(cell) >= 1000 else f"{cell:.3g}"
    return str(cell)


def _heading(column: pd.Series) -> str:
    bounds = {"low": "95% from", "high": "to"} if column.dtype.kind == "f" else {}
    return bounds.get(name := str(column.name), name)


def write_sections(folder: Path, sections: Iterable[Section]) -> None:
    """Write each picture, each table whole as CSV, and an index of them."""
    import cv2

    from coverslip.core.spreadsheet import write_csv

    folder.mkdir(parents=True, exist_ok=True)
    index, count = [], 0
    for section in sections:
        tables, figures = [], []
        for title, table in section.tables.items():
            name = re.sub(r"[^a-z0-9]+", "-", title.casefold()).strip("-")[:80] + ".csv"
            write_csv(folder / name, table)
            # A table of patients is for a spreadsheet, and the page only names its file.
            top = table.iloc[:0, :0] if "patient" in table else table[:_ROWS_SHOWN]
            top = top.loc[:, [any(map(_shown, top[name])) for name in top]]
            rows = [list(map(_shown, row)) for row in top.to_numpy(object)]
            shown = {"title": title, "columns": [_heading(top[name]) for name in top], "rows": rows}
            tables.append(shown | {"file": name, "total": len(table)})
        for figure in section.figures:
            count, image = count + 1, figure.image
            name = f"{count}.{'png' if isinstance(image, bytes) else 'jpg'}"
            content = (
                image if isinstance(image, bytes) else cv2.imencode(".jpg", image[..., ::-1])[1]
            )
            (folder / name).write_bytes(content)
            figures.append({"file": name, "caption": figure.caption})
        words = {"title": section.title, "text": section.text}
        index.append(words | {"tables": tables, "exhibits": figures})
    write_json(folder / "index.json", {"sections": index})


def read_sections(folder: Path) -> list[dict[str, Any]]:
    """Read what `write_sections` wrote, with each picture as a data URI."""
    from coverslip.reports.pages import data_uri

    sections = read_json(folder / "index.json")["sections"]
    for section in sections:
        for table in section["tables"]:
            table["file"] = f"{folder.name}/{table['file']}"
        for figure in section["exhibits"]:
            figure["figure"] = figure["file"].endswith("png")
            kind = "png" if figure["figure"] else "jpeg"
            figure["image"] = data_uri((folder / figure["file"]).read_bytes(), kind)
    return sections


def write_analysis(
    out: Path,
    source: str,
    title: str,
    about: str,
    sections: Iterable[Section],
    simulated: bool = False,
) -> None:
    """Write a page of sections alone, as `report.html`, with its tables in `tables/`.

    It replaces only an earlier analysis of the same `source`.
    """
    from coverslip.core.output_folder import OutputFolder
    from coverslip.reports.pages import write_page

    folder = OutputFolder(out)
    folder.prepare()
    with folder.writing(source) as scratch:
        write_sections(scratch / "tables", sections)
        values = {"title": title, "about": about, "simulated": simulated}
        shown = read_sections(scratch / "tables")
        write_page(scratch / "report.html", "analysis.html", **values, sections=shown)
