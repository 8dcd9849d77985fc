"""Measuring the explanations, on held-out patients' patches."""

import copy
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.stats import spearmanr

from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import subsample
from coverslip.contract.trained_model import TrainedModel
from coverslip.core.errors import CoverslipError
from coverslip.methods.receptor_status.explain import contrast, lrp, smoothgrad
from coverslip.methods.receptor_status.member import Member
from coverslip.methods.receptor_status.settings import PATCHES
from coverslip.nets.training import seeded
from coverslip.reports import plots
from coverslip.reports.sections import Figure, Section
from coverslip.slides.shapes import paint
from coverslip.stats.intervals import Estimate, estimate
from coverslip.stats.metrics import ratio_of

_PATIENTS, _SCREENED, _PER_PATIENT = 24, 48, 2
_BLOCKS = 8  # a side
_DELETED = np.arange(0, 33, 4)  # of the 64 blocks
_CELL_UM = 5  # the radius around a marked point


def _blocks(maps: np.ndarray) -> np.ndarray:
    edges = np.linspace(0, maps.shape[1], _BLOCKS + 1)[:-1].round().astype(int)
    return np.add.reduceat(np.add.reduceat(maps, edges, 1), edges, 2).reshape(len(maps), -1)


def _deletion(
    member: Member, tiles: np.ndarray, filler: np.ndarray, support: np.ndarray, sign: np.ndarray
) -> np.ndarray:
    """Measure each tile's fall in logit (tiles, steps) as `filler` replaces blocks by `support`.

    A flat colour would not do as the filler: it looks like stroma, which is itself evidence.
    """
    block = np.arange(tiles.shape[1]) * _BLOCKS // tiles.shape[1]
    rank = np.argsort(np.argsort(-support, axis=1), axis=1)[:, _BLOCKS * block[:, None] + block]
    logits = np.array(
        [contrast(member, np.where(rank[..., None] < n, filler, tiles)) for n in _DELETED]
    ).T
    return (logits[:, :1] - logits) * sign[:, None]


def _randomised(member: Member) -> Member:
    other = copy.deepcopy(member)
    with seeded(0):
        for layer in other.modules():
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()  # type: ignore[operator]
    return other


def _rank_agreement(first: np.ndarray, second: np.ndarray) -> list[float]:
    return [
        spearmanr(*pair).statistic for pair in zip(_blocks(first), _blocks(second), strict=True)
    ]


def _measures(
    member: Member, tiles: np.ndarray, filler: np.ndarray
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Measure the explanations: a row of metrics for each tile, and the deletion curves."""
    maps, seconds, logits = {}, {}, contrast(member, tiles)
    for name, method in {"LRP": lrp, "SmoothGrad": smoothgrad}.items():
        start = time.perf_counter()
        maps[name] = method(member, tiles)
        seconds[f"Seconds for a patch, {name}"] = (time.perf_counter() - start) / len(tiles)
    sign, random_order = np.sign(logits), np.random.default_rng(0).random((len(tiles), _BLOCKS**2))
    orders = {
        "LRP": _blocks(maps["LRP"]) * sign[:, None],
        "SmoothGrad": _blocks(np.abs(maps["SmoothGrad"])),
        "Random": random_order,
    }
    curves = {name: _deletion(member, tiles, filler, order, sign) for name, order in orders.items()}
    fall = {name: curve[:, 1:].mean(axis=1) for name, curve in curves.items()}
    table = {
        **{f"Deletion: fall in the logit, {name}": value for name, value in fall.items()},
        "Deletion: LRP less random": fall["LRP"] - fall["Random"],
        "Rank correlation with SmoothGrad, in size": _rank_agreement(*map(np.abs, maps.values())),
        "Rank correlation with LRP of random weights": _rank_agreement(
            maps["LRP"], lrp(_randomised(member), tiles)
        ),
        "Relevance that reaches the pixels, as a share of the logit": maps["LRP"].sum(axis=(1, 2))
        / logits,
        **seconds,
    }
    return pd.DataFrame(table), curves


def _mean(values: pd.Series, patients: pd.Series) -> Estimate:
    return estimate(
        ratio_of(values.to_numpy(float), values.notna().to_numpy(float)), patients.to_numpy()
    )


def _by_type(
    member: Member, data: Dataset, types: tuple[str, ...]
) -> Iterator[tuple[str, float, int]]:
    """Yield each annotated type of one patient, with its summed relevance and its pixel count."""
    patches = data.patch_set(PATCHES)
    for position, each in enumerate(data.slides):
        if (marked := each.annotations()) is None:
            continue
        slide = data.slide_input(each)
        rows = np.array(patches.patches_of(position))
        rows = rows[subsample(len(rows), _SCREENED)]
        maps, side = lrp(member, np.array([patches[row] for row in rows])), slide.tile_px
        rest = np.ones(maps.shape, bool)
        for name in types:
            shapes = marked["shape"][marked["label"] == name].to_numpy()
            radii = (shapely.area(shapes) == 0) * _CELL_UM / slide.plan.slide_mpp
            area = shapely.union_all(shapely.buffer(shapes, radii))
            corners = (patches.of_patch("coords", row) for row in rows)
            inside = np.array([paint(area, at, slide.plan.size0 / side, side) for at in corners])
            rest &= ~inside
            yield name, maps[inside].sum(), inside.sum()
        yield "unmarked", maps[rest].sum(), rest.sum()


def _types_section(model: TrainedModel, rows: list[Any]) -> Section:
    table = pd.DataFrame(rows, columns=["patient", "type", "relevance", "pixels"])
    scale = (table["relevance"].abs().sum() / table["pixels"].sum()) or 1
    found = [
        (
            name,
            group["pixels"].sum() / table["pixels"].sum(),
            estimate(
                ratio_of(group["relevance"].to_numpy() / scale, group["pixels"].to_numpy(float)),
                group["patient"].to_numpy(),
            ),
        )
        for name, group in table.groupby("type", sort=False)
    ]
    shown = pd.DataFrame(
        [{"type": n, "share of pixels": s, **e.to_json()} for n, s, e in found]
    ).rename(columns={"value": "relevance"})
    text = (
        "Net relevance for each pixel, over its mean size. Above 0 it speaks for"
        f" {model.outcome.classes[-1]}."
    )
    return Section("Relevance by annotated type", text, {"Relevance by type": shown})


def _sections(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    chosen, measured, curves, by_type = table.iloc[subsample(len(table), _PATIENTS)], [], [], []
    for fold, rows in chosen.groupby("fold"):
        member, tiles, owners = model.predictor(fold).members[0], [], list[str]()
        filler: list[np.ndarray] = []
        for patient in rows["patient"]:
            cohort = data.of([patient])
            patches = cohort.patch_set(PATCHES)
            sample = np.array([patches[row] for row in subsample(len(patches), _SCREENED)])
            strongest = np.argsort(-np.abs(contrast(member, sample)))
            tiles += list(sample[strongest[:_PER_PATIENT]])
            filler += [sample[strongest[-1]]] * (len(tiles) - len(filler))
            owners += [patient] * (len(tiles) - len(owners))
            by_type += [
                (patient, *row) for row in _by_type(member, cohort, model.settings().tissue_types)
            ]
        found, fold_curves = _measures(member, np.array(tiles), np.array(filler))
        measured.append(found.assign(patient=owners))
        curves.append(fold_curves)
    each = pd.concat(measured, ignore_index=True)
    metrics = [
        {"measure": name, **_mean(each[name], each["patient"]).to_json()}
        for name in each
        if name != "patient"
    ]
    series = {
        name: (_DELETED / _BLOCKS**2, np.vstack([curve[name] for curve in curves]).mean(axis=0))
        for name in curves[0]
    }
    text = (
        f"On the {len(each)} patches with the strongest logits of {len(chosen)} held-out patients,"
        " with the first network of each fold model. Deleted blocks are filled from the patient's"
        " most neutral patch. Deleting in order of relevance should lower the logit faster"
        " than at random, and random weights should give other maps. Biases absorb relevance."
    )
    figure = plots.lines("Deletion", "Share of the patch deleted", "Fall in the logit", series)
    yield Section(
        "How good the explanations are",
        text,
        {"Explanation quality": pd.DataFrame(metrics)},
        [Figure(figure)],
    )
    if by_type:
        yield _types_section(model, by_type)


def sections(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    """Yield the sections on explanations, or the reason why LRP cannot follow the backbone."""
    try:
        yield from _sections(model, data, table)
    except CoverslipError as error:
        yield Section("How good the explanations are", f"They could not be measured. {error}")
