"""Opening each of a cohort's files, to find what would fail later."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from coverslip.cohort.plausibility import Doubt
from coverslip.core.errors import format_list
from coverslip.core.files import atomic
from coverslip.core.progress import progress
from coverslip.features.bags import USUAL_CONTENT, BagInfo, bag_info, origin_mismatch, read_features
from coverslip.features.recipe import mismatch
from coverslip.slides.discovery import name_fault
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import require_tileable
from coverslip.stats.near_duplicates import near_duplicates


def stated(mpp: float) -> float | None:
    """Convert a cell of the `mpp` column to a float, or to None if it is empty."""
    return None if pd.isna(mpp) else float(mpp)


def _require_usable_name(path: str) -> None:
    if fault := name_fault(path):
        raise SlideError(fault)


def inspect_slides(
    folder: Path, slides: pd.DataFrame, fallback_mpp: float | None, tiling: Tiling
) -> tuple[dict[str, str], dict[str, str]]:
    """Open each slide. Return the errors, and any notes on pixel size, by slide."""
    failures, notes = {}, {}
    for row in progress(slides.itertuples(), "Opening", len(slides), "slides"):
        try:
            _require_usable_name(row.path)
            with open_slide(folder / row.path, stated(row.mpp), fallback_mpp) as slide:
                require_tileable(slide, tiling)
                notes[row.slide] = slide.note
        except SlideError as error:
            failures[row.slide] = str(error)
    return failures, {slide: note for slide, note in notes.items() if note}


def _mean_of(bag: Path, kept: Path) -> np.ndarray:
    """Return a bag's mean, cached in `kept`. The one read also checks all its values."""
    if not kept.exists():
        with atomic(kept) as scratch, scratch.open("wb") as file:
            np.save(file, read_features(bag).mean(axis=0, dtype=float).astype("f4"))
    return np.load(kept)


def inspect_bags(
    locate: Callable[[str], Path], slides: pd.DataFrame, store: Path
) -> tuple[dict[str, str], dict[str, BagInfo], dict[str, np.ndarray]]:
    """Read each bag. Return the errors, the headers and the means of non-empty bags, by slide."""
    failures, infos, means = {}, {}, {}
    for row in progress(slides.itertuples(), "Reading", len(slides), "bags"):
        try:
            _require_usable_name(row.path)
            if (info := bag_info(path := locate(row.path))).tiles:
                means[row.slide] = _mean_of(path, store / f"{row.digest}.npy")
            infos[row.slide] = info
        except SlideError as error:
            failures[row.slide] = str(error)
    return failures, infos, means


def _difference(usual: BagInfo, info: BagInfo) -> str:
    if info.width != usual.width:
        return f"{info.width} features wide, not {usual.width}"
    unstated = dict.fromkeys({*usual.origin, *info.origin}, "not recorded") | USUAL_CONTENT
    return mismatch(usual.recipe, info.recipe) or origin_mismatch(
        dict(sorted((unstated | dict(usual.origin)).items())), unstated | dict(info.origin)
    )


def unlike_bags(infos: dict[str, BagInfo]) -> list[str]:
    """Write a message for each kind of bag that differs from the commonest."""
    kinds: dict[object, list[str]] = {}
    for slide, info in infos.items():
        if info.tiles:
            kinds.setdefault((info.width, info.recipe, *info.origin.items()), []).append(slide)
    usual, *others = sorted(kinds.values(), key=len, reverse=True) or [[]]
    return [
        f"{format_list(slides)}: {difference}. Make all bags in one way."
        for slides in others
        if (difference := _difference(infos[usual[0]], infos[slides[0]]))
    ]


def bag_doubts(
    names: Sequence[str], patients: Sequence[str], means: Sequence[np.ndarray]
) -> list[Doubt]:
    """Flag two patients' bags whose `means` are nearly equal, as of one slide encoded twice."""
    pairs = near_duplicates(np.array(means), np.array(patients)) if len(means) else []
    if not pairs:
        return []
    shown = format_list((f"{names[first]} and {names[second]}" for first, second in pairs), 5)
    problem = (
        f"The bags of {shown} are nearly identical, though their patients differ. Give each pair"
        " one patient id, or remove one of them."
    )
    return [Doubt("similar_bags", problem)]


def inspect_tiles(paths: list[Path]) -> list[str]:
    """List problems with labelled tiles, which must be readable squares of one size."""
    problems, by_size = [], dict[tuple[int, int], list[Path]]()
    for path in progress(paths, "Opening", unit="tiles"):
        if fault := name_fault(str(path)):
            problems.append(fault)
            continue
        try:
            with Image.open(path) as image:
                by_size.setdefault(image.size, []).append(path)
        except OSError, Image.DecompressionBombError:
            problems.append(f"{path} is not a readable tile. Replace or remove it.")
    usual = max(by_size, key=lambda size: len(by_size[size]), default=(0, 0))
    return problems + [
        f"{format_list(files, 3)}: {width} by {height} pixels. Tiles must be squares of one size,"
        f" from 16 to 4,096 pixels; most are {usual[0]} wide."
        for (width, height), files in by_size.items()
        if (width, height) != (usual[0], usual[0]) or not 16 <= width <= 4096
    ]
