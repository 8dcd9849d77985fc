"""Reading a slide's annotation files into checked shapes, labelled with the study's classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from coverslip.core.errors import format_list, suggest
from coverslip.slides.annotation_files import Frame, read_annotation
from coverslip.slides.scale import PLAUSIBLE_MPP
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.shapes import EXCLUSION, REGION, UNCLASSIFIED, centres, shape_table
from coverslip.slides.slide import Slide
from coverslip.slides.source import SlideError

_IGNORED = ""
_TOLERANCE_PX = 2
_SAME_MPP = 0.05  # a stated pixel size this near the header's only rounds it


def _viewer_mpp(slide: Slide) -> tuple[float, float] | None:
    """Find the pixel size by which a viewer gave lengths; None if a study overrides the header."""
    x, y = (float(slide.source.properties.get(f"openslide.mpp-{axis}") or 0) for axis in "xy")
    if not PLAUSIBLE_MPP[0] <= x <= PLAUSIBLE_MPP[1]:
        return slide.mpp, slide.mpp
    return (x, y or x) if abs(x / slide.mpp - 1) <= _SAME_MPP else None


def frame_of(slide: Slide) -> Frame:
    """Return the slide geometry that its shapes are placed in and checked against."""
    level, properties = slide.source.levels[0], slide.source.properties
    power = float(properties.get("openslide.objective-power") or 0) or None
    x, y = (float(properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre", 0)) for axis in "XY")
    return Frame(slide.bounds, (level.width, level.height), power, _viewer_mpp(slide), (x, y))


def _label_key(label: str) -> str:
    return label.strip().casefold().removesuffix(".0")


def _label_map(settings: AnnotationSettings, classes: Sequence[str]) -> dict[str, str]:
    given = dict.fromkeys(settings.regions, REGION) | dict.fromkeys(settings.exclusions, EXCLUSION)
    given |= {name: name for name in classes}
    known = {_label_key(name): meaning for name, meaning in given.items()}
    known |= {
        _label_key(name): known[_label_key(meaning)] for name, meaning in settings.names.items()
    }
    return known | dict.fromkeys(map(_label_key, settings.ignore), _IGNORED)


def _off_slide_problem(table: pd.DataFrame, frame: Frame) -> str:
    x, y, width, height = frame.bounds
    slide = shapely.box(x, y, x + width, y + height).buffer(_TOLERANCE_PX)
    shapely.prepare(slide)
    off = table["shape"][~shapely.intersects(slide, table["shape"].to_numpy())]
    if off.empty:
        return ""
    first = centres(off[:1])[0]
    return (
        f"{len(off)} of {len(table)} shapes lie off the slide, such as at ({first[0]:.0f},"
        f" {first[1]:.0f}); it spans ({x}, {y}) to ({x + width}, {y + height}). Check that the"
        " file is this slide's, in level-0 pixels, with x and y the right way round."
    )


def _read_and_check(
    path: Path, frame: Frame, settings: AnnotationSettings, schema: AnnotationSchema
) -> pd.DataFrame:
    table = read_annotation(path, frame, settings.columns)
    known = _label_map(settings, schema.classes)
    if table.empty and not schema.may_be_empty:
        raise SlideError(f"{path.name}: it holds no shapes. Export it again, or remove it.")
    written = table["label"].replace("", UNCLASSIFIED)
    labels = written.map({name: known.get(_label_key(name)) for name in written.unique()})
    if "alias" in table:  # a mask's class may be named by its value or by its colour
        labels = labels.where(labels.notna(), table.pop("alias").map(known))
    problems = [_off_slide_problem(table, frame)]
    if unknown := sorted(set(written[labels.isna()])):
        problems.append(
            f"the class {format_list(map(repr, unknown))} is unknown."
            f" {suggest(unknown[0], schema.classes)} Give its meaning in annotations.names,"
            " or list it in annotations.regions, .exclusions or .ignore."
        )
    outlined = labels.isin([REGION, EXCLUSION, *(() if schema.cells else schema.classes)])
    if (flat := outlined & (shapely.area(table["shape"].to_numpy()) == 0)).any():
        problems.append(
            f"{flat.sum()} shapes of class {format_list(sorted(set(written[flat])))} are points or"
            f" lines. Draw them as outlines, or delete them."
        )
    if any(problems):
        raise SlideError(f"{path.name}: {' Also, '.join(filter(None, problems))}")
    return table.assign(label=labels)[labels != _IGNORED]


def _nesting_problem(table: pd.DataFrame, outer: str, inner: str) -> str:
    """Report an outline that would be lost or counted twice. In a mask neither can happen."""
    if "painted" in table and table["painted"][table["label"] == outer].any():
        return ""
    outers, inners = (table["shape"][table["label"] == name].to_numpy() for name in (outer, inner))
    inside = shapely.area(shapely.intersection(inners, shapely.union_all(outers)))
    if len(lost := inners[inside < shapely.area(inners) / 2]):
        x, y = centres(lost)[0]
        return f"the {inner} at ({x:.0f}, {y:.0f}) is in no {outer}. Outline its {outer} too."
    one, other = shapely.STRtree(outers).query(outers, "intersects")
    shared = shapely.area(shapely.intersection(outers[one], outers[other]))
    if len(twice := outers[one[(one != other) & (shared > shapely.area(outers[one]) / 2)]]):
        x, y = centres(twice)[0]
        return f"the {outer} at ({x:.0f}, {y:.0f}) is outlined twice. Delete one outline."
    return ""


def read_labels(
    paths: Sequence[Path], frame: Frame, settings: AnnotationSettings, schema: AnnotationSchema
) -> pd.DataFrame:
    """Read one slide's shapes, each labelled with a class, `REGION` or `EXCLUSION`."""
    tables = [_read_and_check(path, frame, settings, schema) for path in paths]
    if settings.whole_slides and not any((table["label"] == REGION).any() for table in tables):
        x, y, width, height = frame.bounds
        tables.append(shape_table([shapely.box(x, y, x + width, y + height)], REGION))
    table = pd.concat([t for t in tables if len(t)] or tables, ignore_index=True)
    if schema.needs_regions and REGION not in set(table["label"]):
        raise SlideError(
            f"{paths[0].name}: it does not say where cells were marked, so unmarked ones would"
            f" count as absent. Outline that area with the class '{REGION}', or set"
            " annotations.whole_slides if every cell of each image is marked."
        )
    # The same export in two files must not count each cell twice.
    keys = table[["label"]].assign(shape=shapely.to_wkb(np.asarray(table["shape"])))
    table = table[~keys.duplicated()].reset_index(drop=True)
    if schema.nested and (problem := _nesting_problem(table, *schema.classes)):
        raise SlideError(f"{paths[0].name}: {problem}")
    return table
