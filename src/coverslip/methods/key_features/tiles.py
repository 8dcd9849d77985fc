"""A slide's tiles at both magnifications, from a patch set, a new slide or a bag."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.features.bags import read_features, read_grid
from coverslip.methods.key_features import TILES, KeyFeatureSettings
from coverslip.slides.source import SlideError

SUBPATCH_PX = 28


def extract_tiles(slide: SlideInput, settings: KeyFeatureSettings) -> dict[str, np.ndarray]:
    """`SlideInput.sample`, and for each tile its `details`: sub-patches at high magnification."""
    arrays = slide.sample(settings.tiles_per_slide)
    if not settings.zoom:
        return arrays
    size0, count = SUBPATCH_PX * slide.scale / settings.zoom, settings.subpatches
    if size0 < SUBPATCH_PX / 2.1:
        raise SlideError(
            f"{slide.id}: scanned at {slide.plan.slide_mpp:.3g} µm per pixel, too coarse"
            " for model.zoom. Lower it, or set it to 0."
        )
    across = max(1, int(slide.plan.size0 // size0))
    places = (
        np.column_stack(np.divmod(np.resize(subsample(across**2, count), count), across))[:, ::-1]
        * size0
    )
    corners = (arrays["coords"][:, None] + places).reshape(-1, 2)
    kept, pixels = slide.cut(corners, round(size0), SUBPATCH_PX)
    whole = np.bincount(kept // count, minlength=len(arrays["coords"])) == count
    details = pixels[whole[kept // count]].reshape(-1, count, SUBPATCH_PX, SUBPATCH_PX, 3)
    return {name: values[whole] for name, values in arrays.items()} | {"details": details}


@dataclass(frozen=True)
class SlideTiles:
    """What `extract_tiles` gave, if the method reads pixels; and the bag, if it reads those."""

    most: int
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    bag: Path | None = None

    def features(self) -> np.ndarray:
        """The bag's features of these tiles."""
        assert self.bag is not None
        features = read_features(self.bag)
        if not self.arrays:
            rows = subsample(len(features), self.most)
        else:
            from scipy.spatial import KDTree

            rows = KDTree(read_grid(self.bag).coords).query(self.arrays["coords"])[1]
        return features[rows].astype(np.float32)


def tiles_of(
    data: Dataset, settings: KeyFeatureSettings, details: bool = True
) -> Iterator[SlideTiles]:
    """Each slide's tiles, one slide at a time."""
    patches = data.patch_set(TILES) if "pixels" in data.reads else None
    names = ["pixels", "coords", *["details"] * (details and settings.zoom > 0)]
    for position, bag in enumerate(data.slides["bag"]):
        arrays = {name: patches.of_slide(name, position) for name in names} if patches else {}
        yield SlideTiles(settings.tiles_per_slide, arrays, Path(bag) if bag else None)
