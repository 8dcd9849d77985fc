"""Clustering tiles into features, and assigning tiles to them. No outcome is read here."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xxhash
from scipy.special import softmax

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.core.errors import CoverslipError
from coverslip.core.progress import progress
from coverslip.features.bags import require_width
from coverslip.methods.key_features.autoencoder import TileCoder
from coverslip.methods.key_features.settings import TILES, KeyFeatureSettings
from coverslip.methods.key_features.tiles import features_of

_SAMPLE_VALUES, _MOST_SAMPLED = 40_000_000, 50_000
_OTHER_SIZES = (1, 0.7, 1, 1.4)  # of the restarts, against the number of features


def _codes(
    slide: SlideInput, patches: Mapping[str, np.ndarray], low: TileCoder | None, most: int
) -> np.ndarray:
    if low:
        return low.stain_invariant_codes(patches["pixels"])
    return features_of(slide, patches.get("coords"), most)


def _stability(labels: np.ndarray, other_labels: np.ndarray, count: int) -> np.ndarray:
    """Give each cluster's best Jaccard overlap with a cluster of another run."""
    shared = np.zeros((count, other_labels.max() + 1))
    np.add.at(shared, (labels, other_labels), 1)
    union = shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared
    return (shared / union.clip(1)).max(axis=1)


def fit_codebook(data: Dataset, settings: KeyFeatureSettings, context: FitContext) -> Part:
    """Cluster tiles by mini-batch k-means, on a bounded sample with one quota for every slide."""
    from sklearn.cluster import MiniBatchKMeans

    low, samples = TileCoder(context.earlier["low"]) if context.earlier["low"].arrays else None, []
    for slide in map(data.slide_input, progress(data.slides, "Coding", unit="slides")):
        patches = slide.patches(TILES) if "pixels" in data.reads else {}
        codes = _codes(slide, patches, low, settings.tiles_per_slide)
        most = min(_MOST_SAMPLED, _SAMPLE_VALUES // codes.shape[1]) // len(data.slides) + 1
        samples.append(codes[subsample(len(codes), most)])
    sample = np.concatenate(samples)
    if len(sample) < 2 * settings.features:
        raise CoverslipError(
            f"{len(sample)} training tiles are too few for {settings.features} features."
            " Lower model.features."
        )
    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    spread = np.ones_like(mean) if low else spread + 0.05 * spread.mean() + 1e-9
    sample = (sample - mean) / spread

    def clustered(count: int, run: int) -> MiniBatchKMeans:
        return MiniBatchKMeans(
            max(2, count), batch_size=2048, n_init=1 if run else 3, random_state=context.seed + run
        ).fit(sample)

    first, sizes = clustered(settings.features, 0), np.resize(_OTHER_SIZES, settings.restarts)
    others = [
        clustered(round(size * settings.features), run + 1).labels_
        for run, size in enumerate(sizes)
    ]
    overlaps = [_stability(first.labels_, other, settings.features) for other in others]
    arrays = {"mean": mean, "spread": spread, "centres": first.cluster_centers_.astype(np.float32)}
    if settings.softness:
        arrays["reach"] = np.array(settings.softness * first.inertia_ / len(sample) + 1e-9, "f4")
    return Part(arrays | ({"stability": np.mean(overlaps, axis=0)} if others else {}))


@dataclass(frozen=True)
class TileAssignments:
    """The features to which a slide's tiles belong.

    Attributes:
        feature: Each tile's nearest feature.
        distance: Its distance from that feature's centre.
        nodes: The most active node (tiles, sub-patches) at high magnification.
        mean: The tiles' mean code.
        counts: Each feature's tiles, with each tile shared among the features near it.
        coords: The tiles' corners; empty if they come from a bag.
    """

    feature: np.ndarray
    distance: np.ndarray
    nodes: np.ndarray
    mean: np.ndarray
    counts: np.ndarray
    coords: np.ndarray


class Codebook:
    """The fitted autoencoders and clusters. A feature's id holds a hash of them all."""

    def __init__(self, parts: Mapping[str, Part]) -> None:
        self.low, self.high = (
            TileCoder(parts[level]) if parts[level].arrays else None for level in ("low", "high")
        )
        self.arrays = parts["features"].arrays
        self.size = len(self.arrays["centres"])
        tag = xxhash.xxh32_hexdigest(self.arrays["centres"].tobytes())[:4].upper()
        self.ids = [f"F{k + 1:02d}-{tag}" for k in range(self.size)]
        shape = parts["high"].info.get("shape", {})
        self.nodes = shape["width"] * (1 if shape["pooled"] else 49) if self.high else 0

    def _nodes(self, details: np.ndarray) -> np.ndarray:
        assert self.high is not None
        codes = self.high.codes(details.reshape(-1, *details.shape[2:]))
        middle = codes[:, -2 * self.nodes : -self.nodes] if self.high.network.pooled else codes
        return middle.argmax(axis=1).reshape(len(details), -1).astype(np.int16)

    def assign(self, slide: SlideInput, most: int) -> TileAssignments:
        """Assign up to `most` of a slide's tiles to features."""
        patches = slide.patches(TILES) if self.low or self.high else {}
        codes, centres = _codes(slide, patches, self.low, most), self.arrays["centres"]
        require_width(codes, centres.shape[1])
        codes = (codes - self.arrays["mean"]) / self.arrays["spread"]
        squared = (
            (codes**2).sum(axis=1, keepdims=True) - 2 * codes @ centres.T + (centres**2).sum(axis=1)
        )
        nodes = (
            self._nodes(patches["details"]) if self.high else np.empty((len(codes), 0), np.int16)
        )
        nearest = squared.argmin(axis=1)
        if "reach" in self.arrays:
            counts = softmax(-squared / self.arrays["reach"], axis=1).sum(axis=0, dtype=float)
        else:
            counts = np.bincount(nearest, minlength=self.size).astype(float)
        distance = squared.min(axis=1).clip(0) ** 0.5
        coords = patches.get("coords", np.empty((0, 2), int))
        return TileAssignments(nearest, distance, nodes, codes.mean(axis=0), counts, coords)

    def assign_cohort(self, data: Dataset, settings: KeyFeatureSettings) -> list[TileAssignments]:
        """Assign the tiles of each of a cohort's slides."""
        slides = map(data.slide_input, progress(data.slides, "Assigning", unit="slides"))
        return [self.assign(slide, settings.tiles_per_slide) for slide in slides]


def together(slides: list[TileAssignments]) -> TileAssignments:
    """Join one patient's slides."""
    return TileAssignments(
        np.concatenate([each.feature for each in slides]),
        np.concatenate([each.distance for each in slides]),
        np.concatenate([each.nodes for each in slides]),
        np.average([each.mean for each in slides], 0, [len(each.feature) for each in slides]),
        np.sum([each.counts for each in slides], axis=0),
        np.concatenate([each.coords for each in slides]),
    )


def by_patient(data: Dataset, slides: list[TileAssignments]) -> list[TileAssignments]:
    """Join the assignments of a cohort's slides into one for each patient."""
    return [together([slides[position] for position in unit]) for unit in data.slides_of_units()]
