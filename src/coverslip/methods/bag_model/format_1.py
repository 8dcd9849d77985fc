"""The ensemble that a slide-label model of format 1 holds. It is scored, and no longer trained."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from coverslip.methods.bag_model.candidates import TileOutputs


@dataclass(frozen=True)
class PooledEnsemble:
    """Each member gives every tile logits, from a linear path and a hidden layer, and pools them by
    gated attention, their mean or their maximum."""

    arrays: Mapping[str, np.ndarray]
    pooling: str

    def _tiles(self, bag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give logits (members, tiles, classes) and attention (members, tiles, 1)."""
        w = self.arrays
        x = ((bag.astype("f4") - w["mean"]) / w["scale"]).clip(-6, 6)

        def layer(name: str) -> np.ndarray:
            together = x @ w[f"{name}.weight"].T + w[f"{name}.bias"]
            return together.reshape(len(x), len(w["head"]), -1).swapaxes(0, 1)

        hidden = layer("project").clip(0)
        value, gate = np.split(hidden @ w["gates"], 2, axis=-1)
        scores = (np.tanh(value) * expit(gate)) @ w["attend"] * (self.pooling == "attention")
        return layer("linear") + hidden @ w["head"], softmax(scores.astype(float), axis=1)

    def outputs(self, bag: np.ndarray) -> np.ndarray:
        logits, attention = self._tiles(bag)
        pooled = logits.max(axis=1) if self.pooling == "max" else (attention * logits).sum(axis=1)
        return pooled.mean(axis=0)

    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        logits, attention = self._tiles(bag)
        return TileOutputs(logits.mean(axis=0), attention.mean(axis=0)[:, 0])
