"""Opening each of a cohort's files, to find what would fail later."""

from collections import Counter
from pathlib import Path

import pandas as pd
from PIL import Image

from coverslip.core.errors import some
from coverslip.core.progress import progress
from coverslip.features.bags import BagInfo, bag_info, read_features
from coverslip.features.recipe import mismatch
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import require_tileable


def stated(mpp: float) -> float | None:
    """A cell of the `mpp` column."""
    return None if pd.isna(mpp) else float(mpp)


def inspect_slides(
    folder: Path, slides: pd.DataFrame, fallback_mpp: float | None, tiling: Tiling
) -> tuple[dict[str, str], dict[str, str]]:
    """Why each unusable slide is so, and any note on the others' pixel size."""
    failures, notes = {}, {}
    for row in progress(slides.itertuples(), "Opening", len(slides), "slides"):
        try:
            with open_slide(folder / row.path, stated(row.mpp), fallback_mpp) as slide:
                require_tileable(slide, tiling)
                notes[row.slide] = slide.note
        except SlideError as error:
            failures[row.slide] = str(error)
    return failures, {slide: note for slide, note in notes.items() if note}


def inspect_bags(
    folder: Path, slides: pd.DataFrame, sound: Path
) -> tuple[dict[str, str], dict[str, BagInfo]]:
    """Why each unusable bag is so, and the others' headers. `sound` remembers which were read."""
    failures, infos = {}, {}
    sound.mkdir(parents=True, exist_ok=True)
    for row in progress(slides.itertuples(), "Reading", len(slides), "bags"):
        try:
            info = bag_info(folder / row.path)
            if not (sound / row.digest).exists():
                read_features(folder / row.path)
                (sound / row.digest).touch()
            infos[row.slide] = info
        except SlideError as error:
            failures[row.slide] = str(error)
    return failures, infos


def unlike_bags(infos: dict[str, BagInfo]) -> list[str]:
    """A message for each kind of bag that differs from the commonest."""
    kinds = Counter((info.width, info.recipe) for info in infos.values() if info.tiles)
    odd: dict[str, list[str]] = {}
    for (width, recipe), _ in kinds.most_common(1):
        for slide, info in infos.items():
            wide = f"{info.width} features wide, not {width}" if info.width != width else ""
            if info.tiles and (difference := wide or mismatch(recipe, info.recipe)):
                odd.setdefault(difference, []).append(slide)
    return [f"{some(names)}: {how}. Make all bags in one way." for how, names in odd.items()]


def inspect_tiles(paths: list[Path]) -> list[str]:
    """Problems with labelled tiles, which must be readable squares of one size."""
    problems, by_size = [], dict[tuple[int, int], list[Path]]()
    for path in progress(paths, "Opening", unit="tiles"):
        try:
            with Image.open(path) as image:
                by_size.setdefault(image.size, []).append(path)
        except (OSError, Image.DecompressionBombError):
            problems.append(f"{path} is not a readable tile. Replace or remove it.")
    usual = max(by_size, key=lambda size: len(by_size[size]), default=(0, 0))
    return problems + [
        f"{some(files, 3)}: {width} by {height} pixels. Tiles must be squares of one size, from 16"
        f" to 4,096 pixels; most are {usual[0]} wide."
        for (width, height), files in by_size.items()
        if (width, height) != (usual[0], usual[0]) or not 16 <= width <= 4096
    ]
