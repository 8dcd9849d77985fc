"""The report's sections: the predictors compared, the atlas, and checks of the representation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from coverslip.cohort.splits import TEST
from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import subsample
from coverslip.contract.trained_model import TrainedModel
from coverslip.methods.key_features.atlas import atlas_sections
from coverslip.methods.key_features.codebook import TileAssignments, by_patient
from coverslip.methods.key_features.impact import endpoints, shares
from coverslip.methods.key_features.predictor import VARIANT
from coverslip.methods.key_features.settings import TILES
from coverslip.methods.key_features.train import CLINICAL_ALONE, COMBINED, FEATURES, UNFILTERED
from coverslip.methods.shared.referral_report import referral_sections
from coverslip.reports import plots
from coverslip.reports.overlays import gallery
from coverslip.reports.sections import Figure, Section
from coverslip.stats.intervals import bootstrap, difference, on_rows
from coverslip.stats.metrics import mean_defined
from coverslip.stats.survival import dynamic_auc
from coverslip.tasks.answers import answered
from coverslip.tasks.classification.outcome import ClassOutcome

_INPUTS = {
    CLINICAL_ALONE: "clinical alone",
    FEATURES: "features",
    UNFILTERED: "features, no agreement filter",
    COMBINED: "features and clinical",
}


def _comparison(model: TrainedModel, table: pd.DataFrame) -> Section:
    rows, counts = [], []
    pooled = isinstance(model.outcome, ClassOutcome)
    folds = [np.arange(len(table))] if pooled else list(table.groupby("fold").indices.values())
    for endpoint, (case, weight) in endpoints(table, model.outcome).items():
        counts.append((endpoint, case.sum(), (~case & (weight > 0)).sum(), (weight == 0).sum()))
        metrics = {}
        for name in (
            n for n in table if n.startswith(f"{VARIANT}{endpoint}:") and table[n].notna().all()
        ):
            each = [
                on_rows(dynamic_auc(case[r], weight[r], table[name].to_numpy()[r]), r)
                for r in folds
            ]
            metrics[name.split(":", 2)[2]] = mean_defined(each)
        baseline = metrics.get(f"ridge:{CLINICAL_ALONE}")
        gains = {
            f"gain {k}": difference(m, baseline)
            for k, m in metrics.items()
            if baseline and m is not baseline
        }
        found = bootstrap(metrics | gains, table["patient"].to_numpy())
        for key in sorted(metrics, key=lambda key: [*_INPUTS].index(key.split(":")[1])):
            kind, inputs = key.split(":")
            gain = str(found.get(f"gain {key}", ""))
            rows.append((endpoint, _INPUTS[inputs], kind, str(found[key]), gain))
    settings = model.settings()
    text = (
        f"The study registers {settings.learner} on"
        f" {_INPUTS[COMBINED if settings.clinical else FEATURES]};"
        " choosing by this table would give an optimistic estimate. Gains are paired."
    )
    tables = {
        "Predictors": pd.DataFrame(
            rows, columns=["endpoint", "inputs", "learner", "AUC", "gain over clinical alone"]
        ),
        "Endpoints": pd.DataFrame(
            counts, columns=["endpoint", "positive", "negative", "censored before it"]
        ),
    }
    return Section("Predictors compared", text, tables)


def _reconstructions(coder: Any, tiles: np.ndarray, caption: str) -> Figure:
    with torch.no_grad():
        rebuilt = coder.network.reconstruct(
            torch.from_numpy(tiles).to(coder.network.normalise.mean.device)
        )
    return Figure(gallery([tiles, rebuilt.cpu().numpy()], 110), caption)


def _representation(model: TrainedModel, data: Dataset, patients: list[TileAssignments]) -> Section:
    predictor = model.predictor()
    book, mix = predictor.book, shares([p.feature for p in patients], predictor.book.size)
    centred = np.sqrt(mix) - np.sqrt(mix).mean(axis=0)
    first, second = (centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T).T
    case, weight = [*endpoints(data.units, model.outcome).values()][-1]
    groupings = {
        "outcome": pd.Series(np.select([weight == 0, case], ["censored", "positive"], "negative"))
    }
    if "site" in data.units and data.units["site"].nunique() <= 7:
        groupings["hospital"] = data.units["site"].fillna("not recorded")
    drawn = [
        Figure(
            plots.scatter(
                f"Patients' mixes, by {title}",
                "First component",
                "Second component",
                {n: (first[r], second[r]) for n, r in by.groupby(by).indices.items()},
            )
        )
        for title, by in groupings.items()
    ]
    text = (
        "Principal components of each patient's mix of features. Hospitals should not stand apart."
    )
    for coder, name, caption in (
        (book.low, "pixels", "Tiles"),
        (book.high, "details", "Sub-patches"),
    ):
        if coder:
            patches = data.patch_set(TILES)
            tiles = np.array([patches.of_patch(name, row) for row in subsample(len(patches), 8)])
            tiles = tiles if name == "pixels" else tiles[:, 0]
            drawn.append(_reconstructions(coder, tiles, f"{caption}, over their reconstructions"))
    if book.high:
        usage = np.bincount(
            np.concatenate([p.nodes.ravel() for p in patients]), minlength=book.nodes
        )
        kept = np.concatenate([predictor.impacts.kept(p) for p in patients])
        text += (
            f" At high magnification, {(usage > 0).sum()} of {book.nodes} nodes ever win,"
            " and the busiest"
            f" wins {usage.max() / usage.sum():.0%} of sub-patches. The agreement filter"
            f" discards {1 - kept.mean():.0%} of tiles."
        )
    matrix = pd.DataFrame(predictor.matrices(patients, data.clinical()).filtered, columns=book.ids)
    tables = {"Patients by features": data.units[["patient"]].join(matrix)}
    return Section("The representation", text, tables, drawn)


def sections(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    """Yield the sections. The atlas is the final model's, on its training set or another cohort."""
    yield _comparison(model, answered(model.task, model.reported(table)))
    yield from referral_sections(model, table, "predictor")
    cohort = data.of(model.split_of(data).folds[TEST].train or set(table["patient"]))
    slides = model.predictor().book.assign_cohort(cohort, model.settings())
    yield from atlas_sections(model, cohort, slides)
    yield _representation(model, cohort, by_patient(cohort, slides))
