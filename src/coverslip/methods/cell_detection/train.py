"""Training a detector on random crops of annotated windows."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.contract.patch_set import PatchSet
from coverslip.methods.cell_detection.finder import CONFIDENCE, CellFinder
from coverslip.methods.cell_detection.settings import CELLS, DetectorTraining
from coverslip.methods.cell_detection.windows import (
    BOX,
    CLASS,
    MARGIN_PX,
    XY,
    in_core,
    marked_cells,
    valid_mask,
)
from coverslip.methods.shared.augment import class_balanced_weights, jitter_stain
from coverslip.methods.shared.holdout import train_val_split
from coverslip.nets.detector import CLASSES, OBJECT, OFFSET, SIZE, STRIDE, Detector
from coverslip.nets.training import Batch, Objective, mean_loss, seeded, to_arrays, train
from coverslip.stats.matching import matches

_FEWEST_CROPS = 512  # in an epoch
_MOST_VALIDATED = 96
_WHITE = (255, 255, 255)
_REACH_UM = 3.0


def _targets(cells: np.ndarray, valid: np.ndarray, spread_px: float) -> np.ndarray:
    """Build the target maps: the nearest cell's Gaussian heat, offset, box and class; the mask."""
    known = valid[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
    targets = np.zeros((7, *known.shape), np.float32)
    targets[6] = known
    reach = int(np.ceil(2.5 * spread_px / STRIDE))
    steps = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    places = (cells[:, None, XY] // STRIDE + steps).reshape(-1, 2).astype(int)
    repeated = np.repeat(cells, len(steps), axis=0)
    offsets = repeated[:, XY] / STRIDE - places - 0.5
    heat = np.exp(-(offsets**2).sum(axis=1) * (STRIDE / spread_px) ** 2 / 2)
    values = np.column_stack([heat, offsets, repeated[:, BOX] / STRIDE, repeated[:, CLASS]])
    order = np.argsort(heat)  # the nearest is written last
    order = order[((places[order] >= 0) & (places[order] < len(known))).all(axis=1)]
    targets[:6, places[order, 1], places[order, 0]] = values[order].T
    return targets


def _loss(output: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    output, heat, known = output.float(), targets[:, 0], targets[:, 6]
    near = heat * known * (heat > 0.25)
    present = functional.binary_cross_entropy_with_logits(output[:, OBJECT], heat, reduction="none")
    kind = functional.cross_entropy(
        output[:, CLASSES], targets[:, 5].long(), reduction="none", label_smoothing=smoothing
    )
    offset = functional.smooth_l1_loss(output[:, OFFSET], targets[:, OFFSET], reduction="none")
    size = (output[:, SIZE] - targets[:, SIZE].clamp(min=0.1).log()).abs() * (targets[:, SIZE] > 0)
    of_cells = (near * (kind + 0.5 * (offset + size).sum(1))).sum() / (near.sum() + 1)
    return 8 * (present * known).sum() / (known.sum() + 1) + of_cells


class _Crops:
    """Draws rotated, scaled, stain-jittered crops. Half are around a cell, balanced by class."""

    def __init__(
        self,
        windows: PatchSet,
        rows: np.ndarray,
        cells: list[np.ndarray],
        settings: DetectorTraining,
    ) -> None:
        self._windows, self._cells, self._settings = windows, cells, settings
        side = len(windows[0])
        core = np.arange(MARGIN_PX + 8, side - MARGIN_PX, 16)
        places, marks = [], []
        for row in rows:
            y, x = np.nonzero(valid_mask(windows, row)[np.ix_(core, core)])
            places.append(np.column_stack([np.full(len(x), row), core[x], core[y]]))
            kept = cells[row][in_core(cells[row][:, XY], side)]
            marks.append(np.column_stack([np.full(len(kept), row), kept[:, XY], kept[:, CLASS]]))
        anywhere, at_cells = np.vstack(places), np.vstack(marks)
        self.count = len(anywhere) * 16**2 // settings.crop_px**2  # that would cover the regions
        self.middles = np.vstack([anywhere, at_cells[:, :3]])
        even = np.full(len(anywhere), 1 / max(1, len(anywhere)))
        sample_weights = np.r_[even, class_balanced_weights(at_cells[:, 3].astype(int))]
        self.sample_weights = sample_weights / sample_weights.sum()

    def draw(
        self, index: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw one augmented crop, and give its pixels, cells and valid mask."""
        side, row = self._settings.crop_px, int(self.middles[index, 0])
        angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-0.15, 0.15))
        cos, sin = np.cos(angle), np.sin(angle)
        rotation = zoom * np.array([[cos, -sin], [sin, cos]])
        rotation[:, 0] *= rng.choice([-1, 1])
        shift = side * rng.uniform(0.3, 0.7, 2) - rotation @ self.middles[index, 1:]
        # OpenCV counts from the middle of a pixel, and cells from its corner.
        warp = np.column_stack([rotation, shift + rotation.sum(axis=1) / 2 - 0.5])
        pixels = cv2.warpAffine(self._windows[row], warp, (side, side), borderValue=_WHITE)
        valid = cv2.warpAffine(
            valid_mask(self._windows, row), warp, (side, side), flags=cv2.INTER_NEAREST
        )
        cells = self._cells[row].copy()
        cells[:, XY] = cells[:, XY] @ rotation.T + shift
        cells[:, BOX] = zoom * np.sqrt(cells[:, BOX] ** 2 @ (rotation.T / zoom) ** 2)
        cells = cells[((cells[:, XY] > -8) & (cells[:, XY] < side + 8)).all(axis=1)]
        return jitter_stain(pixels, rng, self._settings.stain_jitter), cells, valid


def _best_confidence(
    finder: CellFinder, windows: PatchSet, rows: np.ndarray, cells: list[np.ndarray], reach: float
) -> float:
    """Choose the threshold with the best class-agnostic F1 on the validation windows."""
    side, levels = len(windows[0]), np.arange(0.1, 0.7, 0.025)
    hits, total = np.zeros((2, len(levels)))
    for row, (found, _) in zip(rows, finder.in_windows(windows, rows), strict=True):
        found = found[in_core(found[:, XY], side)]
        true = cells[row][in_core(cells[row][:, XY], side)]
        for index, level in enumerate(levels):
            kept = found[found[:, CONFIDENCE] >= level]
            hits[index] += matches(kept[:, XY], true[:, XY], reach)
            total[index] += len(kept) + len(true)
    scores = hits / total.clip(1)
    return round(float(np.median(levels[scores >= scores.max() - 0.001])), 3)


def fit_detector(
    data: Dataset, classes: Sequence[str], settings: DetectorTraining, context: FitContext
) -> Part:
    """Train on four fifths of the patients; the rest set early stopping and the threshold."""
    assert data.recipe is not None
    windows, mpp = data.patch_set(CELLS), data.recipe.tiling.mpp
    most = min(_MOST_VALIDATED, (settings.epoch_tiles or 10**6) // 12 + 1)
    training, validation = train_val_split(windows.patients, None, context.seed, most)
    cells, spread = marked_cells(windows), max(0.6 * STRIDE, 0.48 * settings.nearest_um / mpp)
    crops = _Crops(windows, training, cells, settings)

    def stacked(samples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Batch:
        pixels = np.stack([pixels for pixels, _, _ in samples])
        targets = np.stack([_targets(marked, valid, spread) for _, marked, valid in samples])
        return torch.from_numpy(pixels), torch.from_numpy(targets)

    def loss(pixels: Tensor, targets: Tensor) -> Tensor:
        return _loss(network(pixels)[0], targets, settings.label_smoothing)

    val_batches = [
        stacked([(windows[row], cells[row], valid_mask(windows, row)) for row in rows])
        for rows in np.array_split(validation, -(-len(validation) // 4))
    ]
    sizes = np.vstack(cells)[:, BOX]
    info = {
        "classes": len(classes),
        "width": settings.width,
        "mpp": mpp,
        "sized": bool(sizes.any()),
    }
    with seeded(context.seed):
        network = Detector(settings.backbone, settings.pretrained, info)
        objective = Objective(
            max(crops.count, _FEWEST_CROPS),
            lambda indices, rng: stacked([crops.draw(index, rng) for index in indices]),
            loss,
            lambda: mean_loss(loss, val_batches),
            crops.sample_weights,
        )
        train(network, objective, settings, context.seed, context.on_epoch)
    info = network.info | {"nearest_px": settings.nearest_um / mpp, "confidence": 0.1}
    part = Part(to_arrays(network), info)
    reach = max(_REACH_UM / mpp, STRIDE)
    confidence = _best_confidence(CellFinder(part), windows, validation, cells, reach)
    return Part(part.arrays, info | {"confidence": confidence})
