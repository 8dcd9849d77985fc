"""Bags in which a few tiles decide, simulated or built from PatchCamelyon's tiles."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings


@dataclass(frozen=True)
class Family:
    """Tiles lie around the centres of common kinds of tissue, with noise of 1 in each feature.

    Attributes:
        share: The range of the share of a positive bag's tiles that are of the deciding kind.
        apart: How far that kind lies from a common one, in each feature.
        stain: The spread of an offset that all of a bag's tiles have.
        decoys: Kinds as rare and as distinct, which any bag may have.
        diffuse: How far all of a positive bag's tiles are moved, in units of `stain`.
    """

    width: int
    tiles: tuple[int, int]
    share: tuple[float, float]
    apart: float = 1.0
    stain: float = 0.3
    decoys: int = 0
    diffuse: float = 0.0

    def draw(self, count: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        rng, bags, labels = np.random.default_rng(seed), [], np.arange(count) % 2
        common = rng.standard_normal((12, self.width), "f4")
        rare = common[: 1 + self.decoys] + self.apart * rng.normal(
            size=(1 + self.decoys, self.width)
        )
        shift = rng.normal(size=self.width) * self.diffuse / self.width**0.5
        for label in labels:
            size = rng.integers(*self.tiles)
            centres = common[rng.choice(12, size, p=rng.dirichlet(np.ones(12)))]
            for kind in rare[np.r_[label and self.share[1], rng.random(self.decoys) < 0.5] > 0]:
                tiles = max(1, round(size * np.exp(rng.uniform(*np.log(self.share)))))
                centres[rng.choice(size, tiles, replace=False)] = kind
            centres += self.stain * (rng.normal(size=self.width) + label * shift)
            bags.append((centres + rng.standard_normal(centres.shape, "f4")).astype("f2"))
        return bags, labels.astype(float)


def pcam_features(data: Path, folder: str) -> list[np.ndarray]:
    """The default encoder's features of the normal tiles and of the tumour tiles, at 96 pixels."""
    encoder = Encoder(EncoderSettings(input_px=96))
    files = (sorted((data / "pcam" / folder / label).iterdir()) for label in "01")
    return [np.array(list(encoder.encode(np.array(Image.open(f)) for f in own))) for own in files]


def pcam_bags(
    features: list[np.ndarray], count: int, share: tuple[float, float], seed: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Bags of 200 to 400 normal tiles. In every other one, a share of them is tumour."""
    rng, (normal, tumour), labels = np.random.default_rng(seed), features, np.arange(count) % 2
    bags = [rng.choice(normal, rng.integers(200, 400), replace=False) for _ in labels]
    for bag in bags[1::2]:
        tiles = max(1, round(len(bag) * rng.uniform(*share)))
        bag[rng.choice(len(bag), tiles, replace=False)] = rng.choice(tumour, tiles, replace=False)
    return bags, labels.astype(float)
