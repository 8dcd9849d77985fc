"""Tissue masks as outlines, to be corrected in QuPath and read back."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from coverslip.core.files import user_path
from coverslip.core.hashing import file_digest
from coverslip.core.output_folder import OutputFolder
from coverslip.slides import qupath
from coverslip.slides.discovery import SlideFile
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.quality.classes import LEFT_OUT, Kind
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.shapes import UNCLASSIFIED, area_of, shape_table, trace
from coverslip.slides.slide import Slide

TISSUE = Kind.TISSUE.label
_LEFT_OUT = tuple(kind.label for kind in LEFT_OUT)
_NAMES = dict.fromkeys((UNCLASSIFIED, "region", "region*"), TISSUE)


def write_outlines(slide: Slide, mask: np.ndarray, downsample: int, path: Path) -> None:
    """Write a mask of `Kind`s, which starts at the scanned area's corner, as QuPath outlines.

    What was left out has its own class, which a reviewer can change to `tissue`.
    """
    traced = [
        (outline, kind.label)
        for kind in (Kind.TISSUE, *LEFT_OUT)
        for outline in trace(mask == kind, slide.bounds[:2], downsample)
    ]
    shapes = shape_table([outline for outline, _ in traced], [label for _, label in traced])
    shapes["label"] = pd.Categorical(shapes["label"], [TISSUE, *_LEFT_OUT])
    qupath.write_objects(path, {"annotation": shapes}, slide.bounds)


def read_outlines(slide: Slide, path: Path, shape: tuple[int, ...], downsample: int) -> np.ndarray:
    """Read outlines as a mask of `Kind`s. Tissue lies over other classes; exclusions over all."""
    settings = AnnotationSettings(folder="", names=_NAMES, regions=())
    schema = AnnotationSchema((TISSUE, *_LEFT_OUT), may_be_empty=True)
    shapes = read_labels([path], frame_of(slide), settings, schema)
    y, x = ((np.arange(n) + 0.5) * downsample for n in shape)
    mask = np.zeros(shape, np.uint8)
    for kind in (*LEFT_OUT, Kind.TISSUE):
        if not (area := area_of(shapes, [kind.label])).is_empty:
            mask[shapely.contains_xy(area, x + slide.bounds.x, y[:, None] + slide.bounds.y)] = kind
    return mask


def outlines_in(folder: Path, slide_ids: Iterable[str]) -> dict[str, tuple[Path, str]]:
    """Map slide ids to their outline file in a folder, and its hash.

    A file of no slide is an error, unless `coverslip tissue` wrote it for a slide of another batch.
    """
    written = {
        own.notes["slide"] for own in OutputFolder(folder).receipts() if "slide" in own.notes
    }
    exports = qupath.exports_in(folder, [*written, *slide_ids])
    return {name: (path, file_digest(path)) for name, path in exports.items()}


def with_outlines(files: list[SlideFile], folder: Path | str | None) -> list[SlideFile]:
    """Attach to each slide its file of tissue outlines, if `folder` has one."""
    found: Mapping[str, tuple[Path, str]] = (
        outlines_in(user_path(folder), (file.id for file in files)) if folder else {}
    )
    return [replace(file, tissue=found.get(file.id)) for file in files]
