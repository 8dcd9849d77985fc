"""A bag's backdrop: the slide that it was made from, which only pictures read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.hashing import files_below
from coverslip.features.bag_files import BAG_SUFFIXES, open_bag
from coverslip.features.bags import read_grid
from coverslip.slides.discovery import SLIDE_SUFFIXES, SlideFile, group_slides, slides_below
from coverslip.slides.formats.names import without_ome
from coverslip.slides.quality.survey import THUMBNAIL_PX
from coverslip.slides.slide import Slide, open_slide
from coverslip.slides.source import Grid, SlideError

_ANY_MPP = 1.0  # tiles that are placed in pixels need no true pixel size


def with_backdrops(files: Iterable[SlideFile], folder: Path) -> list[SlideFile]:
    """Give each bag the slides below `folder` that have its id, ignoring letter case."""
    by_id = defaultdict(list)
    for slide in group_slides(slides_below(folder, SLIDE_SUFFIXES)):
        by_id[slide.id.casefold()].append(slide.path.absolute())
    return [
        replace(file, backdrops=tuple(by_id[without_ome(file.id).casefold()]))
        if file.path.suffix.lower() in BAG_SUFFIXES
        else file
        for file in files
    ]


def split_folders(folders: list[Path]) -> tuple[list[Path], Path | None]:
    """Set apart the one folder of slides among some folders of bags, if they are such."""
    others = [
        folder
        for folder in folders
        if not any(path.suffix.lower() in BAG_SUFFIXES for path in files_below(folder))
    ]
    if len(others) != 1 or len(folders) == 1:
        return folders, None
    if not others[0].is_dir():
        raise CoverslipError(f"{others[0]} is not a folder. Check the path.")
    return [folder for folder in folders if folder != others[0]], others[0]


@dataclass(frozen=True)
class Backdrop:
    """A slide, and a bag's tiles on it. `fit` makes one."""

    path: Path
    mpp: float
    grid: Grid

    @classmethod
    def fit(cls, bag: SlideFile) -> Backdrop:
        """Open a bag's slide, and place the tiles on it.

        Raises:
            SlideError: The slide is absent or unreadable, or is not where the tiles came from.
        """
        if not bag.backdrops:
            raise SlideError(f"{bag.id}: no slide has this id.")
        if len(bag.backdrops) > 1:
            names = format_list(path.name for path in bag.backdrops)
            raise SlideError(f"{bag.id}: several slides have this id: {names}. Keep one.")
        with open_bag(bag.path) as opened:
            stated = (bag.mpp, bag.fallback_mpp) if opened.in_microns else (_ANY_MPP, None)
            recorded = [opened.attributes.get(f"level0_{side}") for side in ("width", "height")]
        with open_slide(bag.backdrops[0], *stated) as slide:
            grid = read_grid(bag.path, replace(bag, mpp=slide.mpp))
            _require_fit(slide, grid, recorded)
            return cls(bag.backdrops[0], slide.mpp, replace(grid, bounds=slide.bounds))

    def tiles(
        self, coords: np.ndarray, size0: int, out_px: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each readable square at `coords`, as it was scanned, with its position in them."""
        if not len(coords):
            return
        with open_slide(self.path, self.mpp) as slide:
            batches = slide.read_tiles(coords, size0, out_px)
            each = (pair for own in batches for pair in zip(own.pixels, own.damaged, strict=True))
            yield from ((k, tile) for k, (tile, damaged) in enumerate(each) if not damaged)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A picture of the scanned area."""
        with open_slide(self.path, self.mpp) as slide:
            return slide.overview(-(-max(slide.bounds[2:]) // THUMBNAIL_PX))


def _require_fit(slide: Slide, grid: Grid, recorded: list[object]) -> None:
    """Refuse a slide of another size than the bag records, or that some tile lies wholly off."""
    level = slide.source.levels[0]
    size, advice = (level.width, level.height), "Give the scan that the bag was made from."
    has = f"{slide.name}: it has {size[0]} by {size[1]} pixels"
    if all(str(side).isdigit() for side in recorded) and [*map(str, recorded)] != [*map(str, size)]:
        raise SlideError(f"{has}, and its bag's slide had {recorded[0]} by {recorded[1]}. {advice}")
    if off := ((grid.coords >= size) | (grid.coords <= -grid.size0)).any(axis=1).sum():
        raise SlideError(
            f"{has}, and {off} of its bag's {len(grid.coords)} tiles lie beyond them. {advice}"
        )
