"""Training a bag model's candidates, and blending them on their out-of-fold outputs."""

from collections.abc import Sequence

import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import Target, column_slices
from coverslip.stats.ridge import fit_ridge
from coverslip.stats.stacking import fit_stack


def fit_bag_model(
    data: Dataset, targets: Sequence[Target], settings: BagModelSettings, context: FitContext
) -> tuple[Part, list[np.ndarray]]:
    """Fit all targets together.

    Returns:
        The part for `BagScorer`, and each target's out-of-fold outputs for the training patients:
        logits (patients, classes), or values (patients, 1).
    """
    ridge = fit_ridge(data.bag_means(), np.hstack([each.columns() for each in targets]))
    blends, left_out = [], []
    for target, columns in zip(targets, column_slices([t.basis for t in targets]), strict=True):
        outputs, known = ridge.left_out[None, :, columns] @ target.basis, ~np.isnan(target.values)
        stack = fit_stack(outputs[:, known], target.values[known], np.ones(1))
        blends.append([(stack.weights[0] * target.basis).tolist(), stack.offsets.tolist()])
        left_out.append(np.tensordot(stack.weights, outputs, 1) + stack.offsets)
    context.on_epoch(0, {"val_loss": 0.0})
    return Part({"weights": ridge.weights, "biases": ridge.biases}, {"blends": blends}), left_out
