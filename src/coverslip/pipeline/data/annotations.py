"""Matching annotation files to a cohort's slides, and checking each against its slide."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.expectations import Finding
from coverslip.core.errors import format_list
from coverslip.core.hashing import digest
from coverslip.core.progress import progress
from coverslip.features.bags import read_grid
from coverslip.pipeline.data.file_checks import stated
from coverslip.pipeline.fingerprints.code import code_digest, dotted_name
from coverslip.pipeline.fingerprints.inventory import FolderIndex
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides import labelling
from coverslip.slides.annotation_files import Frame, holds_labels, slide_name
from coverslip.slides.discovery import SlideFile, printable
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings
from coverslip.slides.shapes import REGION, area_of, centres, load_shapes, save_shapes
from coverslip.slides.slide import open_slide
from coverslip.slides.source import Box, SlideError

Entries = list[dict[str, str]]


def _by_slide(
    entries: Entries, slides: pd.DataFrame, suffix: str
) -> tuple[dict[str, Entries], list[str]]:
    """Match files to slides by name, with or without the slide's extension; list the rest."""
    owners = {
        spelling.casefold(): name
        for name, path in slides[["slide", "path"]].to_numpy()
        for spelling in (Path(path).stem, Path(path).name)
    }
    owners |= {name.casefold(): name for name in slides["slide"]}
    matched, strays = dict[str, Entries](), []
    for entry in entries:
        named = printable(slide_name(Path(entry["path"]))).casefold()
        names = (own.removesuffix(suffix.casefold()) for own in (named, named.removesuffix(".ome")))
        if owner := next(filter(None, map(owners.get, names)), None):
            matched.setdefault(owner, []).append(entry)
        else:
            strays.append(entry["path"])
    return matched, strays


def _frame(project: Project, study: Study, slide: Any) -> Frame:
    path = project.path(study.cohort.file(slide.path))
    if study.cohort.features:  # tissue may go on past a bag's last tile
        x, y, width, height = read_grid(
            path,
            SlideFile(
                slide.slide, path, (), stated(slide.mpp), study.cohort.mpp, study.cohort.tile_size
            ),
        ).bounds
        return Frame(Box(x, y, 2 * width, 2 * height), (x + width, y + height))
    with open_slide(path, stated(slide.mpp), study.cohort.mpp) as opened:
        return labelling.frame_of(opened)


def _counts(shapes: pd.DataFrame, schema: AnnotationSchema) -> tuple[Counter[str], int]:
    """Count the usable shapes of each class, and the cells that lie in no region."""
    marked = shapes[shapes["label"].isin(schema.classes)]
    if not schema.needs_regions:
        background = Counter(schema.classes[:1] if REGION in set(shapes["label"]) else ())
        return Counter(marked["label"]) + background, 0
    inside = shapely.intersects_xy(area_of(shapes, [REGION]), *centres(marked["shape"]).T)
    return Counter(marked["label"][inside]), int((~inside).sum())


def _as_units(cohort: Cohort, study: Study, counts: dict[str, Counter[str]]) -> Cohort:
    """Choose the slides, and their classes, in a study whose labels all come from annotations."""
    unannotated = [name for name in cohort.slides["slide"] if name not in counts]
    cohort = cohort.without_slides(
        dict.fromkeys(unannotated, ("no annotations", "it has no annotations"))
    )
    if study.method.unit != "tile":
        return cohort
    labels = [sorted(counts[name]) for name in cohort.units["slide"]]
    units = cohort.units.assign(label=labels).explode("label", ignore_index=True)
    return replace(cohort, units=units)


def annotate(
    project: Project, study: Study, cohort: Cohort, listing: FolderIndex
) -> tuple[Cohort, list[Finding]]:
    """Check and store each slide's shapes, and name their file in `slides["annotation"]`."""
    settings: AnnotationSettings = study.config.annotations  # type: ignore[assignment]
    schema, folder = study.schema, project.path(settings.folder)
    assert schema is not None
    slide_folder = project.path(study.cohort.slides or "")
    slide_files = {slide_folder / path for path in cohort.slides["path"]}
    entries = [e for e in listing["entries"] if folder / e["path"] not in slide_files]
    entries = [entry for entry in entries if holds_labels(folder / entry["path"])]
    matched, strays = _by_slide(entries, cohort.slides, settings.suffix)
    recipe = [
        settings.to_json() | {"folder": ""},
        asdict(schema),
        code_digest([dotted_name(labelling.read_labels), dotted_name(labelling.frame_of)]),
    ]
    problems, names, counts, outside = [], {}, {}, 0
    annotated = cohort.slides[cohort.slides["slide"].isin(matched)]
    for slide in progress(annotated.itertuples(), "Reading labels", len(annotated), "slides"):
        files = matched[slide.slide]
        scale = [stated(slide.mpp), study.cohort.mpp]  # some formats are in microns
        key = digest([slide.digest, [entry["digest"] for entry in files], recipe, scale])
        path = project.store("slides") / f"{key}.parquet"
        try:
            if not path.exists():
                paths = [folder / entry["path"] for entry in files]
                frame = _frame(project, study, slide)
                save_shapes(labelling.read_labels(paths, frame, settings, schema), path)
        except SlideError as error:
            problems.append(str(error))
            continue
        names[slide.slide] = path.name
        counts[slide.slide], stray_cells = _counts(load_shapes(path), schema)
        outside += stray_cells
    total = sum(counts.values(), Counter[str]())
    if not matched:
        problems.append(
            f"No annotation file is named after a slide: files are like {format_list(strays, 2)},"
            f" and slides like {format_list(cohort.slides['slide'], 2)}. Rename them, or set"
            " annotations.suffix."
        )
    elif not (problems or schema.optional) and (
        unseen := [name for name in schema.classes if not total[name]]
    ):
        problems += [f"Nothing is marked as {format_list(unseen)}. Mark some, or drop the class."]
    notes = [
        f"{len(names)} slides are annotated: {format_list(f'{n} {c}' for c, n in total.items())}."
    ]
    if outside:
        notes.append(f"{outside} marked cells lie in no region, and are not used.")
    cohort = replace(
        cohort,
        slides=cohort.slides.assign(annotation=cohort.slides["slide"].map(names).astype(object)),
        unused=cohort.unused | dict.fromkeys(strays, "labels of no slide in the cohort"),
        notes=cohort.notes + notes,
    )
    if study.labelled_by_annotations and not problems:
        cohort = _as_units(cohort, study, counts)
    return cohort, [Finding("Annotations can be used", problems)]
