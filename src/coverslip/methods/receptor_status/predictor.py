"""Pooling a patient's patches into calibrated probabilities and a decision."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.progress import progress
from coverslip.methods.receptor_status import PATCHES, ReceptorSettings
from coverslip.methods.receptor_status.member import Member, pool
from coverslip.methods.receptor_status.train import patient_rows
from coverslip.methods.shared.referral import DecisionRule
from coverslip.nets.stacks import StackedRuntime
from coverslip.nets.training import from_arrays
from coverslip.reports.sections import Figure
from coverslip.slides.source import Box, Grid
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.task import class_table

_STACK = 8
_OUTPUTS = ("logits", "scores", "features")


class _Together(nn.Module):
    """Logits (patches, members, classes), attention scores, and the first member's features."""

    def __init__(self, members: nn.ModuleList) -> None:
        super().__init__()
        self.members = members

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        logits, scores, features = zip(*(member(pixels) for member in self.members), strict=True)
        return torch.stack(logits, 1), torch.stack(scores, 1), features[0]


class PatchPredictor(Predictor):
    """The patches are drawn alike on every run, so a slide's prediction repeats."""

    def __init__(self, part: Part, settings: ReceptorSettings, classes: Sequence[str]) -> None:
        self._settings = settings
        self._classes = classes
        self._scaling = np.array(part.info["scaling"])
        self.members = nn.ModuleList(
            Member(part.info["architecture"], False, part.info) for _ in range(settings.members)
        )
        from_arrays(self.members, part.arrays)
        self._rule, self._side = (
            DecisionRule(part, classes, settings.referral),
            part.info["tile_px"],
        )

    @cached_property
    def _runtime(self) -> StackedRuntime:
        example = np.zeros((self._side, self._side, 3), np.uint8)
        return StackedRuntime(_Together(self.members), example, _STACK)

    def _pooled(self, logits: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        by_member = [torch.from_numpy(x).transpose(0, 1) for x in (logits, scores)]
        each = pool(by_member[0], by_member[1], self._settings.pooling).numpy()
        table = self._rule.table(calibrated(each.mean(axis=0)[None], self._scaling))
        return table.assign(
            disagreement=class_table(calibrated(each, self._scaling), self._classes)["score"].std()
        )

    def predict(self, data: Dataset) -> Prediction:
        patches, rows, means = data.patch_set(PATCHES), [], []
        for bag in progress(patient_rows(data, patches), "Predicting", unit="patients"):
            logits, scores, features = self._runtime.run(patches[k] for k in bag)
            rows.append(self._pooled(logits, scores))
            means.append(features.mean(axis=0))
        return Prediction(pd.concat(rows, ignore_index=True), np.array(means))

    def _patches_of(self, slide: SlideInput) -> dict[str, np.ndarray]:
        sample = slide.sample(self._settings.patches_per_slide)
        outputs = self._runtime.run(sample["pixels"])
        return dict(zip(_OUTPUTS, outputs, strict=True), coords=sample["coords"])

    def _overlay(self, slide: SlideInput, found: dict[str, np.ndarray]) -> Overlay:
        own = class_table(calibrated(found["logits"].mean(axis=1), self._scaling), self._classes)
        grid = Grid(found["coords"], slide.plan.size0, slide.plan.bounds)
        return Overlay({"tile_score": own["score"].to_numpy()}, grid)

    def score(self, slides: list[SlideInput]) -> SlideScore:
        found = [slide.remembered(partial(self._patches_of, slide)) for slide in slides]
        logits, scores, features = (np.concatenate([own[key] for own in found]) for key in _OUTPUTS)
        row = self._pooled(logits, scores).iloc[0].to_dict()
        return SlideScore(row, features.mean(axis=0), list(map(self._overlay, slides, found)))

    def explain(self, data: Dataset) -> list[Figure]:
        from coverslip.methods.receptor_status.explain import extreme_patches

        patches = data.patch_set(PATCHES)
        logits = self._runtime.run(patches[k] for k in range(len(patches)))[0].mean(axis=1)
        return [extreme_patches(self.members, patches, logits[:, -1] - logits[:, 0])]

    def explain_region(self, slide: SlideInput, region: Box) -> Figure:
        from coverslip.methods.receptor_status.explain import region_figure

        return region_figure(self.members, slide, region)
