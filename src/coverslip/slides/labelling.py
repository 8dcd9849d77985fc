"""From a slide's annotation files to checked shapes, labelled in a study's own classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from coverslip.core.errors import format_list, suggest
from coverslip.slides.annotation_files import Frame, read_annotation
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.shapes import EXCLUSION, REGION, UNCLASSIFIED, centres, shape_table
from coverslip.slides.slide import Slide
from coverslip.slides.source import SlideError

_IGNORED = ""
_SLACK_PX = 2


def frame_of(slide: Slide) -> Frame:
    """Where a slide's shapes may lie."""
    level, power = slide.source.levels[0], slide.source.properties.get("openslide.objective-power")
    return Frame(slide.bounds, (level.width, level.height), float(power) if power else None)


def _key(label: str) -> str:
    return label.strip().casefold().removesuffix(".0")


def _meanings(settings: AnnotationSettings, classes: Sequence[str]) -> dict[str, str]:
    given = dict.fromkeys(settings.regions, REGION) | dict.fromkeys(settings.exclusions, EXCLUSION)
    given |= {name: name for name in classes}
    known = {_key(name): meaning for name, meaning in given.items()}
    known |= {_key(name): known[_key(meaning)] for name, meaning in settings.names.items()}
    return known | dict.fromkeys(map(_key, settings.ignore), _IGNORED)


def _off_the_slide(table: pd.DataFrame, frame: Frame) -> str:
    x, y, width, height = frame.bounds
    slide = shapely.box(x, y, x + width, y + height).buffer(_SLACK_PX)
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


def _checked(
    path: Path, frame: Frame, settings: AnnotationSettings, schema: AnnotationSchema
) -> pd.DataFrame:
    table = read_annotation(path, frame, settings.columns)
    known = _meanings(settings, schema.classes)
    if table.empty and not schema.may_be_empty:
        raise SlideError(f"{path.name}: it holds no shapes. Export it again, or remove it.")
    spelt = table["label"].replace("", UNCLASSIFIED)
    labels = spelt.map({name: known.get(_key(name)) for name in spelt.unique()})
    problems = [_off_the_slide(table, frame)]
    if unknown := sorted(set(spelt[labels.isna()])):
        problems.append(
            f"the class {format_list(map(repr, unknown))} is unknown."
            f" {suggest(unknown[0], schema.classes)} Give its meaning in annotations.names,"
            " or list it in annotations.regions, .exclusions or .ignore."
        )
    outlined = labels.isin([REGION, EXCLUSION, *(() if schema.cells else schema.classes)])
    if (flat := outlined & (shapely.area(table["shape"].to_numpy()) == 0)).any():
        problems.append(
            f"{flat.sum()} shapes of class {format_list(sorted(set(spelt[flat])))} are points or"
            f" lines. Draw them as outlines, or delete them."
        )
    if any(problems):
        raise SlideError(f"{path.name}: {' Also, '.join(filter(None, problems))}")
    return table.assign(label=labels)[labels != _IGNORED]


def _misplaced(table: pd.DataFrame, outer: str, inner: str) -> str:
    """Outlines that would be lost or counted twice. In a mask neither can happen."""
    if "painted" in table and table["painted"][table["label"] == outer].any():
        return ""
    holders, held = (table["shape"][table["label"] == name].to_numpy() for name in (outer, inner))
    inside = shapely.area(shapely.intersection(held, shapely.union_all(holders)))
    if len(lost := held[inside < shapely.area(held) / 2]):
        x, y = centres(lost)[0]
        return f"the {inner} at ({x:.0f}, {y:.0f}) is in no {outer}. Outline its {outer} too."
    one, other = shapely.STRtree(holders).query(holders, "intersects")
    shared = shapely.area(shapely.intersection(holders[one], holders[other]))
    if len(twice := holders[one[(one != other) & (shared > shapely.area(holders[one]) / 2)]]):
        x, y = centres(twice)[0]
        return f"the {outer} at ({x:.0f}, {y:.0f}) is outlined twice. Delete one outline."
    return ""


def read_labels(
    paths: Sequence[Path], frame: Frame, settings: AnnotationSettings, schema: AnnotationSchema
) -> pd.DataFrame:
    """One slide's shapes. Each is of one of the classes, a `REGION` or an `EXCLUSION`."""
    tables = [_checked(path, frame, settings, schema) for path in paths]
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
    if schema.nested and (problem := _misplaced(table, *schema.classes)):
        raise SlideError(f"{paths[0].name}: {problem}")
    return table
