"""Pooling a patient's patches into calibrated probabilities and a decision."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.receptor_status.member import Member, pool
from coverslip.methods.receptor_status.settings import PATCHES, ReceptorSettings
from coverslip.methods.shared.referral import DecisionRule
from coverslip.nets.stacks import StackedRuntime
from coverslip.nets.training import from_arrays
from coverslip.reports.sections import Figure
from coverslip.slides.source import Box, Grid
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.columns import class_columns

_STACK = 8
_OUTPUTS = ("logits", "scores", "features")


class _Ensemble(nn.Module):
    """Gives logits (patches, members, classes), attention, and the first member's features."""

    def __init__(self, members: nn.ModuleList) -> None:
        super().__init__()
        self.members = members

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        logits, scores, features = zip(*(member(pixels) for member in self.members), strict=True)
        return torch.stack(logits, 1), torch.stack(scores, 1), features[0]


Outputs = list[dict[str, np.ndarray]]  # each slide's `_OUTPUTS`, and its patches' `coords`


def patches_of(case: Case) -> np.ndarray:
    """Read the patches of all of a patient's slides."""
    return np.concatenate([slide.patches(PATCHES)["pixels"] for slide in case.slides])


class PatchPredictor(Predictor[Outputs]):
    """Pools a patient's patches, which are the same on every run, so that predictions repeat."""

    def __init__(self, part: Part, settings: ReceptorSettings, classes: Sequence[str]) -> None:
        self._settings = settings
        self._classes = classes
        self._scaling = np.array(part.info["scaling"])
        self.members = nn.ModuleList(
            Member(part.info["architecture"], False, part.info) for _ in range(settings.members)
        )
        from_arrays(self.members, part.arrays)
        self._rule = DecisionRule(part, classes, settings.referral)
        self._side = part.info["tile_px"]

    @cached_property
    def _runtime(self) -> StackedRuntime:
        example = np.zeros((self._side, self._side, 3), np.uint8)
        return StackedRuntime(_Ensemble(self.members), example, _STACK)

    def _run(self, slide: SlideInput) -> dict[str, np.ndarray]:
        patches = slide.patches(PATCHES)
        outputs = self._runtime.run(patches["pixels"])
        return dict(zip(_OUTPUTS, outputs, strict=True), coords=patches["coords"])

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        return class_columns(calibrated(logits, self._scaling), self._classes)["score"]

    def predict(self, case: Case) -> Prediction[Outputs]:
        found = [slide.cached(partial(self._run, slide)) for slide in case.slides]
        logits, scores = (
            torch.from_numpy(np.concatenate([output[key] for output in found])).transpose(0, 1)
            for key in ("logits", "scores")
        )
        by_member = pool(logits, scores, self._settings.pooling).numpy()
        row = self._rule.columns(calibrated(by_member.mean(axis=0)[None], self._scaling)[0])
        row["disagreement"] = self._scores(by_member).std(ddof=1)
        return Prediction(row, [output["features"].mean(axis=0) for output in found], found)

    def overlays(self, case: Case, details: Outputs) -> list[Overlay]:
        return [
            Overlay(
                {"tile_score": self._scores(output["logits"].mean(axis=1))},
                Grid(output["coords"], slide.plan.size0, slide.plan.bounds),
            )
            for slide, output in zip(case.slides, details, strict=True)
        ]

    def explain(self, case: Case, details: Outputs) -> list[Figure]:
        from coverslip.methods.receptor_status.explain import extreme_patches

        logits = np.concatenate([output["logits"] for output in details]).mean(axis=1)
        return [extreme_patches(self.members, patches_of(case), logits[:, -1] - logits[:, 0])]

    def explain_region(self, slide: SlideInput, region: Box) -> Figure:
        from coverslip.methods.receptor_status.explain import region_figure

        return region_figure(self.members, slide, region)
