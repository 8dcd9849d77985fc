"""A slide's tiles at both magnifications, from a patch set, a new slide or a bag."""

import numpy as np

from coverslip.contract.patch_set import Patches
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.features.bags import read_grid
from coverslip.methods.key_features.settings import KeyFeatureSettings
from coverslip.slides.source import SlideError

SUBPATCH_PX = 28


def extract_tiles(slide: SlideInput, settings: KeyFeatureSettings) -> Patches:
    """Cut a sample of tiles, and for each its `details`: sub-patches at high magnification."""
    arrays = slide.sample(settings.tiles_per_slide)
    if not settings.zoom:
        return Patches(arrays)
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
    kept, pixels = slide.read_tiles(corners, round(size0), SUBPATCH_PX)
    whole = np.bincount(kept // count, minlength=len(arrays["coords"])) == count
    details = pixels[whole[kept // count]].reshape(-1, count, SUBPATCH_PX, SUBPATCH_PX, 3)
    return Patches({name: values[whole] for name, values in arrays.items()} | {"details": details})


def features_of(slide: SlideInput, coords: np.ndarray | None, most: int) -> np.ndarray:
    """Read the bag's features of the tiles at `coords`, or else of up to `most` of its tiles."""
    features = slide.features()
    if coords is None:
        return features[subsample(len(features), most)].astype(np.float32)
    from scipy.spatial import KDTree

    assert slide.bag is not None
    return features[KDTree(read_grid(slide.bag).coords).query(coords)[1]].astype(np.float32)
