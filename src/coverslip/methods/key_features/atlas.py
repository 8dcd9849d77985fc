"""The atlas: each feature's impact, spread and stability, and its nearest tiles."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from coverslip.contract.dataset import Dataset
from coverslip.contract.trained_model import TrainedModel
from coverslip.core.errors import format_list
from coverslip.methods.key_features.codebook import TileAssignments, by_patient
from coverslip.methods.key_features.impact import endpoints, frequencies, impact, shares
from coverslip.methods.key_features.settings import TILES
from coverslip.reports import plots
from coverslip.reports.overlays import gallery
from coverslip.reports.sections import Figure, Section

_AT_EACH_END, _EXEMPLARS, _RESAMPLES = 10, 8, 1000


def feature_table(
    model: TrainedModel, data: Dataset, patients: list[TileAssignments]
) -> pd.DataFrame:
    """Tabulate the features, indexed by number, from the most adverse to the most favourable."""
    predictor = model.predictor()
    book, settings = predictor.book, model.settings()
    mix = shares([p.feature for p in patients], book.size)
    (case, weight) = [*endpoints(data.units, model.outcome).values()][-1]
    draws = np.random.default_rng(0).multinomial(
        len(mix), np.full(len(mix), 1 / len(mix)), _RESAMPLES
    )
    low, high = np.quantile(
        impact(mix, case, draws * weight, settings.shrinkage), [0.025, 0.975], axis=0
    )
    names = [settings.names.get(key, ("", "")) for key in book.ids]
    table = pd.DataFrame(names, columns=["name", "comment"]).assign(
        impact=impact(mix, case, weight, settings.shrinkage), low=low, high=high
    )
    table.insert(0, "feature", book.ids)
    table["share if positive"], table["share if negative"] = frequencies(mix, case, weight)
    table["tiles"] = np.bincount(np.concatenate([p.feature for p in patients]), minlength=book.size)
    table["patients"] = (mix > 0).sum(axis=0)
    table["stability"] = book.arrays.get("stability", np.nan)
    if "site" in data.units and data.units["site"].notna().any():
        by_site = pd.DataFrame(mix).groupby(data.units["site"]).sum()
        sizes = data.units["site"].value_counts(normalize=True)
        top, share = by_site.idxmax(), by_site.max() / by_site.sum()
        table["hospitals"] = (by_site > 0).sum()
        table["most from"] = [
            f"{n}: {s:.0%}, with {sizes[n]:.0%} of patients" if s > 0 else ""
            for n, s in zip(top, share, strict=True)
        ]
    return table.sort_values("impact", ascending=False, kind="stable")


def nearest_tiles(data: Dataset, slides: list[TileAssignments]) -> pd.DataFrame:
    """Find each feature's nearest tile in several patients, as a `slide` position and a `row`."""
    best = []
    for position, found in enumerate(slides):
        tiles = pd.DataFrame(
            {"feature": found.feature, "distance": found.distance, "slide": position}
        )
        best.append(
            tiles.sort_values("distance")
            .drop_duplicates("feature")
            .rename_axis("row")
            .reset_index()
        )
    table = pd.concat(best).sort_values("distance", kind="stable")
    table["patient"] = [data.slides[position].patient for position in table["slide"]]
    return table.drop_duplicates(["feature", "patient"]).groupby("feature").head(_EXEMPLARS)


def _galleries(data: Dataset, table: pd.DataFrame, nearest: pd.DataFrame) -> Iterator[Figure]:
    patches = data.patch_set(TILES)
    for number, row in table.iterrows():
        examples = nearest[nearest["feature"] == number]
        if len(examples):
            indices = patches.starts[examples["slide"]] + examples["row"].to_numpy()
            tiles = [patches[index] for index in indices]
            caption = [
                f"{row['feature']} {row['name']}".strip(),
                f"impact {row['impact']:.2f} ({row['low']:.2f} to {row['high']:.2f})",
                f"{row['patients']} patients",
                "" if pd.isna(row["stability"]) else f"stability {row['stability']:.2f}",
                f"most from {row['most from']}" if "most from" in row else "",
                row["comment"],
            ]
            yield Figure(gallery([tiles], 112), "; ".join(filter(None, caption)))


def atlas_sections(
    model: TrainedModel, data: Dataset, slides: list[TileAssignments]
) -> Iterator[Section]:
    """Yield the table of features, then galleries of the adverse, the favourable and the rest."""
    table = feature_table(model, data, by_patient(data, slides))
    nearest = nearest_tiles(data, slides)
    used = table[table["tiles"] > 0]
    count = min(_AT_EACH_END, len(used) // 2)
    ends = {
        "Adverse features": used[:count].query("impact > 0.5"),
        "Favourable features": used[::-1][:count].query("impact < 0.5"),
    }
    ends["The other features"] = used.drop(pd.concat(ends.values()).index)
    rows = {
        f"{r.feature} {r.name}": {"value": r.impact, "low": r.low, "high": r.high}
        for r in used.iloc[[*range(count), *range(-count, 0)]].itertuples()
    }
    unknown = sorted(set(model.settings().names) - set(table["feature"]))
    text = (
        f"Over {len(data.units)} patients. Impact above 0.5 points to the worse outcome;"
        " its bootstrap interval over patients is not adjusted for picking the extremes."
        " Stability is a feature's Jaccard overlap with its best match when the clustering is run"
        " again. To name features, fill in a copy of features.csv and give it as model.names_table."
    )
    if unknown:
        text += f" Named features of another model are not shown: {format_list(unknown)}."
    examples = nearest.assign(
        feature=table["feature"].loc[nearest["feature"]].to_numpy(),
        slide=[data.slides[position].job.file.id for position in nearest["slide"]],
    )
    tables = {
        "Features": table,
        "Nearest tiles": examples[["feature", "patient", "slide", "distance"]].sort_values(
            ["feature", "distance"]
        ),
    }
    yield Section(
        "The atlas", text, tables, [Figure(plots.forest(rows, "Impact", 0.5))] if rows else []
    )
    for title, features in ends.items() if "pixels" in data.reads else ():
        if len(features):
            yield Section(
                title,
                "The nearest tile of each of several patients.",
                figures=list(_galleries(data, features, nearest)),
            )
