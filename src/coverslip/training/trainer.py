"""Fitting a method's parts, and keeping each so that it is fitted once."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Method
from coverslip.contract.parts import FitContext, Part, PartSpec
from coverslip.core.files import atomic, read_json, write_json
from coverslip.core.hashing import digest
from coverslip.core.settings import Settings
from coverslip.nets.schedule import OnEpoch

LossCurve = list[dict[str, float]]


def save_part(part: Part, path: Path) -> None:
    """Write a part as one safetensors file."""
    arrays = {name: np.array(value, order="C") for name, value in part.arrays.items()}
    with atomic(path) as scratch:
        info = json.dumps(part.info, sort_keys=True)
        scratch.write_bytes(safetensors.numpy.save(arrays, {"info": info}))


def load_part(path: Path) -> Part:
    """Read what `save_part` wrote."""
    with safetensors.safe_open(path, "numpy") as file:
        return Part(safetensors.numpy.load_file(path), json.loads(file.metadata()["info"]))


@dataclass(frozen=True)
class Fitted:
    """The parts of one fold, with each one's losses by epoch."""

    parts: dict[str, Part]
    curves: dict[str, LossCurve]


@dataclass(frozen=True)
class Trainer:
    """Fits a method. Parts are kept in `cache`, under keys that include `code`, a version of
    whatever else they depend on. `given` parts, from other models, are used as they are."""

    method: Method[Any]
    seed: int = 0
    cache: Path | None = None
    code: str = ""
    given: Mapping[str, Part] = field(default_factory=dict)

    def parts(self, data: Dataset, settings: Settings) -> Mapping[str, PartSpec]:
        return self.method.setup(settings, data.outcome, data.reads, data.tiling).parts

    def keys(self, data: Dataset, settings: Settings) -> dict[str, str]:
        """Hash all that each part depends on. The key is empty if it is not trained."""
        common, keys = [self.method.name, self.code, self.seed], dict[str, str]()
        for name, spec in self.parts(data, settings).items():
            if name in self.given:
                keys[name] = self.given[name].info["reused"]
            elif spec.enabled:
                own, earlier = settings.subset(spec.settings), [keys[k] for k in spec.after]
                keys[name] = digest([common, data.digest(spec.patch_set), name, own, earlier])
            else:
                keys[name] = ""
        return keys

    def fit(
        self, data: Dataset, settings: Settings, on_epoch: OnEpoch | None = None, before: str = ""
    ) -> Fitted:
        """Fit each part in order, or only those that come `before` one."""
        parts, curves, keys = dict[str, Part](), {}, self.keys(data, settings)
        for name, spec in self.parts(data, settings).items():
            if name == before:
                break
            path = self.cache / f"{keys[name]}.safetensors" if self.cache else None
            if name in self.given:
                part, curve = self.given[name], LossCurve()
            elif not keys[name]:
                part, curve = Part(), LossCurve()
            elif path and path.exists():
                part, curve = load_part(path), read_json(path.with_suffix(".json"))
            else:
                earlier = {other: parts[other] for other in spec.after}
                part, curve = self.fit_part(name, data, settings, earlier, on_epoch)
                if path:
                    write_json(path.with_suffix(".json"), curve)
                    save_part(part, path)
            parts[name], curves[name] = part, curve
        return Fitted(parts, curves)

    def fit_part(
        self,
        name: str,
        data: Dataset,
        settings: Settings,
        earlier: Mapping[str, Part],
        on_epoch: OnEpoch | None = None,
    ) -> tuple[Part, LossCurve]:
        """Fit one part afresh."""
        curve: LossCurve = []

        def record(epoch: int, losses: Mapping[str, float]) -> None:
            curve.append({"epoch": epoch, **losses})
            if on_epoch:
                on_epoch(epoch, losses)

        return self.method.fit(name, data, settings, FitContext(self.seed, record, earlier)), curve
