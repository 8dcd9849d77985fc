"""Training the autoencoders, and running their encoders."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.key_features.settings import TILES, AutoencoderTraining, KeyFeatureSettings
from coverslip.methods.shared.augment import augment_tile
from coverslip.methods.shared.holdout import train_val_split
from coverslip.nets.autoencoder import Autoencoder
from coverslip.nets.stacks import StackedRuntime
from coverslip.nets.training import (
    Batch,
    Objective,
    from_arrays,
    in_batches,
    mean_loss,
    seeded,
    to_arrays,
    train,
)

_DEPTHS = {"low": 4, "high": 2}
_MOST_VALIDATED, _PROJECTION_TILES = 512, 2000
_VIEW_JITTER, _NOISE_FLOOR = 0.4, 0.3
_STACK_PX = 128 * 128 * 4


def _stain_invariant_projection(first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
    """Fit moments and a projection that damps what differs between two views' codes of some tiles.

    Without it, clusters follow the hospitals' stains.
    """
    mean, spread = first.mean(axis=0), first.std(axis=0) + 0.05 * first.std(axis=0).mean() + 1e-9
    noise, axes = np.linalg.eigh(np.cov(((first - second) / spread).T) / 2)
    projection = axes / np.sqrt(noise.clip(0) + _NOISE_FLOOR)
    found = {"mean": mean, "spread": spread, "projection": projection}
    return {f"codes.{name}": value.astype(np.float32) for name, value in found.items()}


def fit_autoencoder(
    tile: Callable[[int], np.ndarray],
    patients: np.ndarray,
    depth: int,
    pooled: bool,
    settings: AutoencoderTraining,
    context: FitContext,
) -> Part:
    """Train an autoencoder and, for pooled codes, fit their stain-invariant projection."""
    training, validation = train_val_split(patients, None, context.seed, _MOST_VALIDATED)
    val_tiles = torch.from_numpy(np.stack([tile(row) for row in validation]))
    val_batches = val_tiles.split(settings.batch_size)

    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        pixels = [augment_tile(tile(row), rng, settings.stain_jitter) for row in training[indices]]
        return (torch.from_numpy(np.stack(pixels)),)

    shape = {"depth": depth, "width": settings.width, "pooled": pooled}
    with seeded(context.seed):
        network = Autoencoder(**shape)  # type: ignore[arg-type]
        objective = Objective(
            len(training), batch, network.loss, lambda: mean_loss(network.loss, zip(val_batches))
        )
        train(network, objective, settings, context.seed, context.on_epoch)
    arrays = to_arrays(network)
    if pooled:
        rng = np.random.default_rng(context.seed)
        tiles = [tile(row) for row in rng.permutation(training)[:_PROJECTION_TILES]]
        views = [
            in_batches(
                network, (augment_tile(t, rng, _VIEW_JITTER) for t in tiles), settings.batch_size
            )
            for _ in "ab"
        ]
        arrays |= _stain_invariant_projection(*(view.double().numpy() for view in views))
    return Part(arrays, {"shape": shape, "side": len(tile(0))})


def fit_level(level: str, data: Dataset, settings: KeyFeatureSettings, context: FitContext) -> Part:
    """Train the autoencoder of the `low` or the `high` magnification."""
    patches, each = data.patch_set(TILES), settings.subpatches if level == "high" else 1

    def tile(index: int) -> np.ndarray:
        if level == "high":
            return patches.of_patch("details", index // each)[index % each]
        return patches[index]

    owners = np.repeat(np.unique(patches.patients, return_inverse=True)[1], each)
    return fit_autoencoder(
        tile, owners, _DEPTHS[level], settings.codes == "pooled", getattr(settings, level), context
    )


class TileCoder:
    """Encodes tiles with a trained autoencoder."""

    def __init__(self, part: Part) -> None:
        self.network, self._part = Autoencoder(**part.info["shape"]), part
        from_arrays(
            self.network, {k: v for k, v in part.arrays.items() if not k.startswith("codes.")}
        )

    @cached_property
    def _runtime(self) -> StackedRuntime:
        side = self._part.info["side"]
        example = np.zeros((side, side, 3), np.uint8)
        return StackedRuntime(self.network, example, max(1, _STACK_PX // side**2))

    def codes(self, tiles: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Encode tiles. Pooled codes are standardised, since their layers differ in scale."""
        (codes,), arrays = self._runtime.run(tiles), self._part.arrays
        pooled = self.network.pooled
        return (codes - arrays["codes.mean"]) / arrays["codes.spread"] if pooled else codes

    def stain_invariant_codes(self, tiles: np.ndarray) -> np.ndarray:
        """Encode tiles for clustering, with the stain-invariant projection if codes are pooled."""
        codes = self.codes(tiles)
        return codes @ self._part.arrays["codes.projection"] if self.network.pooled else codes
