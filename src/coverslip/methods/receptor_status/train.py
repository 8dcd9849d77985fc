"""Training the ensemble end to end, each member from a linear probe on its frozen features."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from coverslip.cohort.splits import assign_folds
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import subsample
from coverslip.methods.receptor_status.member import Member, pool
from coverslip.methods.receptor_status.settings import PATCHES, EnsembleTraining
from coverslip.methods.shared.augment import class_balanced_weights, dihedral, jitter_stain
from coverslip.methods.shared.referral import calibration_part
from coverslip.nets.runtime import best_device
from coverslip.nets.training import Batch, Objective, in_batches, seeded, train
from coverslip.stats.calibration import calibrated, fit_scaling
from coverslip.stats.logistic import linear_start
from coverslip.tasks.classification.columns import class_indices

_BATCH = 128


def _patient_rows(data: Dataset, patches: PatchSet) -> list[np.ndarray]:
    """Give the positions of each patient's patches."""
    return [
        np.concatenate([patches.patches_of(slide) for slide in slides]).astype(int)
        for slides in data.slides_of_units()
    ]


def _fit_member(
    member: Member,
    patches: PatchSet,
    bags: Sequence[np.ndarray],
    labels: np.ndarray,
    held: np.ndarray,
    settings: EnsembleTraining,
    context: FitContext,
) -> np.ndarray:
    """Train and calibrate one member, and return its validation patients' logits."""
    training, targets = np.flatnonzero(~held), torch.from_numpy(labels)
    weights = torch.from_numpy(class_balanced_weights(labels) * len(labels)).float()

    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        rows, drawn = training[indices], []
        for row in rows:
            chosen = np.resize(rng.permutation(bags[row]), settings.bag_patches)
            strip = np.vstack([dihedral(patches[k], int(rng.integers(8))) for k in chosen])
            strip = jitter_stain(strip, rng, settings.stain_jitter)
            drawn.append(strip.reshape(len(chosen), -1, *strip.shape[1:]))
        return torch.from_numpy(np.stack(drawn)), targets[rows], weights[rows]

    def loss(pixels: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        logits, scores = (
            x.unflatten(0, pixels.shape[:2]) for x in member(pixels.flatten(0, 1))[:2]
        )
        pooled = pool(logits, scores, settings.pooling)
        return (cross_entropy(pooled, target, reduction="none") * weight).mean()

    def held_out_logits() -> np.ndarray:
        pooled = []
        for bag in (bags[row] for row in np.flatnonzero(held).tolist()):
            tiles = (patches[k] for k in bag[subsample(len(bag), 2 * settings.bag_patches)])
            both = in_batches(lambda pixels: torch.cat(member(pixels)[:2], 1), tiles, _BATCH)
            pooled.append(pool(both[:, :-1], both[:, -1:], settings.pooling))
        return torch.stack(pooled).numpy()

    def validate() -> float:
        """Give the log loss after Platt scaling, since the network need only rank correctly."""
        logits, target = held_out_logits(), labels[held]
        probabilities = calibrated(logits, fit_scaling(logits, target))
        return -float(np.log(probabilities[np.arange(len(target)), target]).mean())

    objective = Objective(len(training), batch, loss, validate)
    train(member, objective, settings, context.seed, context.on_epoch)
    # Members drift to scales of their own, so each is calibrated before they are averaged.
    slope, *offsets = fit_scaling(held_out_logits(), labels[held]).tolist()
    member.head.weight.data.mul_(slope)
    member.head.bias.data.mul_(slope).add_(member.head.bias.new_tensor(offsets))
    return held_out_logits()


def fit_ensemble(data: Dataset, settings: EnsembleTraining, context: FitContext) -> Part:
    """Train a member for each inner fold. Out-of-fold logits set calibration and abstention."""
    patches, classes = data.patch_set(PATCHES), data.outcome.classes
    bags, labels = _patient_rows(data, patches), class_indices(data.units["label"], classes)
    inner_fold = assign_folds(
        data.units["patient"], data.units["label"], settings.members, context.seed
    )
    logits, members = np.zeros((len(labels), len(classes)), np.float32), nn.ModuleList()
    with seeded(context.seed):
        info = {"classes": len(classes), "pooling": settings.pooling, "tile_px": len(patches[0])}
        first = Member(settings.backbone, settings.pretrained, info).to(best_device()).eval()
        samples = (
            (patches[k] for k in bag[subsample(len(bag), settings.bag_patches)]) for bag in bags
        )
        means = np.array(
            [in_batches(lambda x: first(x)[2], tiles, _BATCH).mean(0).numpy() for tiles in samples],
            float,
        )
        middle = means.mean(axis=0)
        spread = means.std(axis=0) + 0.1 * means.std(axis=0).mean() + 1e-9
        start = linear_start((means - middle) / spread, labels, inner_fold, None)
        # Training weighs the classes alike, so the start's prior is taken out.
        prior = np.log(np.bincount(labels, minlength=len(classes)) + 1)
        for k in range(settings.members):
            member, weight = copy.deepcopy(first), start.weights[k] / spread
            member.head.weight.data.copy_(torch.from_numpy(weight))
            member.head.bias.data.copy_(torch.from_numpy(start.biases[k] - weight @ middle - prior))
            logits[inner_fold == k] = _fit_member(
                member, patches, bags, labels, inner_fold == k, settings, context.member(k)
            )
            members.append(member)
    return calibration_part(members, first.info, logits, labels)
