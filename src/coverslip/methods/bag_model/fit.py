"""Training a bag model's candidates, and blending them on their out-of-fold outputs."""

import copy
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from coverslip.contract.coding import encode, fit_coding
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.bag_model.bags import Bags, fit_summary
from coverslip.methods.bag_model.blend import blended, fit_blends
from coverslip.methods.bag_model.candidates import NETWORK, bag_runtime, build_network
from coverslip.methods.bag_model.mining import Shortlist, train_in_rounds
from coverslip.methods.bag_model.published import train_published
from coverslip.methods.bag_model.settings import CLINICAL, MEAN, PROTOTYPES, BagModelSettings
from coverslip.methods.bag_model.targets import MemberLabels, Target
from coverslip.nets.top_tiles import TopTiles
from coverslip.nets.training import seeded, to_arrays
from coverslip.stats.ridge import fit_ridge


class BagTrainer:
    """Fits each candidate in turn, and gathers their weights and out-of-fold columns.

    Args:
        bags: The training patients' bags.
        targets: What to predict. All targets share each pass over the bags.
        settings: Which candidates to fit.
        context: The seed, and where to report losses.
    """

    def __init__(
        self, bags: Bags, targets: Sequence[Target], settings: BagModelSettings, context: FitContext
    ) -> None:
        self._bags, self._targets, self._settings, self._context = bags, targets, settings, context
        self._columns = np.hstack([target.columns() for target in targets])
        self._summary = fit_summary(bags, context.seed)
        self._shortlists = list[Shortlist]()
        scaling = to_arrays(self._summary.standardise)
        self._arrays = {"tile_mean": scaling["mean"], "tile_scale": scaling["scale"]}
        self._left_out = dict[str, np.ndarray]()

    def _summarise(self) -> dict[str, np.ndarray]:
        """Read each bag once, for its mean, its best matches and the start of its shortlist."""
        runtime, means, matches = bag_runtime(self._summary), [], []
        for bag in self._bags:
            ((mean, best, typical),) = runtime.stream([bag])
            means.append(mean)
            matches.append(best)
            if self._settings.network:
                self._shortlists.append(Shortlist(self._summary.standardise, bag, mean, typical))
        return {MEAN: np.array(means), PROTOTYPES: np.array(matches)}

    def _fit_ridge(self, name: str, features: np.ndarray) -> None:
        fit = fit_ridge(features, self._columns, self._settings.penalty)
        self._arrays |= {f"{name}.weights": fit.weights.astype("f4"), f"{name}.biases": fit.biases}
        self._left_out[name] = fit.left_out
        if name == PROTOTYPES:
            self._arrays[name] = self._summary.prototypes.numpy()
            self._arrays[f"{name}.usual"] = features.mean(axis=0)

    def _loss(self, left_out: dict[str, np.ndarray]) -> float:
        blends = fit_blends(self._targets, self._left_out | left_out)
        return float(np.mean([blend.loss for blend in blends]))

    def _fit_network(self, name: str) -> None:
        settings, context = self._settings, self._context
        labels = MemberLabels(self._targets, settings.members, context.seed)
        standardise = copy.deepcopy(self._summary.standardise)  # it may move to a GPU
        network = build_network(name, standardise, self._columns.shape[1], settings)
        if isinstance(network, TopTiles):
            # The round to keep is the one that helps the blend most.
            rounds = []
            for epoch, left_out in train_in_rounds(
                network, self._bags, self._shortlists, labels, settings, context.seed
            ):
                loss = self._loss({name: left_out})
                context.on_epoch(epoch, {"val_loss": loss})
                rounds.append((loss, left_out, copy.deepcopy(to_arrays(network))))
            _, self._left_out[name], arrays = min(rounds, key=lambda each: each[0])
        else:
            self._left_out[name] = train_published(network, self._bags, labels, settings, context)
            arrays = to_arrays(network)
        self._arrays |= {NETWORK + key: value for key, value in arrays.items()}

    def fit(self, clinical: np.ndarray | None = None) -> tuple[Part, list[np.ndarray]]:
        """Fit and blend the candidates, as `fit_bag_model` does."""
        settings = self._settings
        features = {} if settings.published else self._summarise()
        for name, x in (features | ({} if clinical is None else {CLINICAL: clinical})).items():
            if name in settings.candidates:
                self._fit_ridge(name, x)
        if settings.network:
            with seeded(self._context.seed):
                self._fit_network(settings.network)
        else:
            self._context.on_epoch(0, {"val_loss": self._loss({})})
        blends = fit_blends(self._targets, self._left_out)
        info = {"width": len(self._arrays["tile_mean"]), "blends": list(map(asdict, blends))}
        return Part(self._arrays, info), blended(blends, self._left_out)


def fit_bag_model(
    data: Dataset, targets: Sequence[Target], settings: BagModelSettings, context: FitContext
) -> tuple[Part, list[np.ndarray]]:
    """Fit all targets together.

    Returns:
        The part for `BagScorer`, and each target's out-of-fold outputs for the training patients:
        logits (patients, classes), or values (patients, 1).
    """
    coding = fit_coding(data.units) if settings.clinical else {}
    clinical = np.array([encode(row, coding) for row in data.clinical()]) if coding else None
    part, left_out = BagTrainer(Bags.of(data), targets, settings, context).fit(clinical)
    return Part(part.arrays, {**part.info, CLINICAL: coding}), left_out
