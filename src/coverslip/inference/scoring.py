"""The one inference path: evaluation, the gate, `predict` and HTTP all call `score_case`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coverslip.cohort.splits import TEST
from coverslip.contract.case import Case
from coverslip.contract.predictor import Prediction
from coverslip.core.errors import format_list
from coverslip.inference.flags import local_oddities, quality_flags
from coverslip.slides.source import SlideError
from coverslip.training.saved_model import SavedModel

SCORED, NOT_EVALUABLE, FAILED = "scored", "not evaluable", "failed"


@dataclass(frozen=True)
class Result:
    """What became of one case.

    Attributes:
        status: `SCORED`, `NOT_EVALUABLE` or `FAILED`.
        reasons: Why there is no score, and anything else that a reader should know.
        tiles: How many tiles its slides have.
        prediction: The predictor's answer, less any score that is withheld.
        novelty: The distance from the training data of its least familiar slide, over the limit.
        unfamiliar: Some input is out of distribution, so by default it gets no score.
        flags: Why a person should check the score.
        tissue_lost: The share of tissue that quality control left out, on its worst slide.
    """

    status: str
    reasons: Sequence[str] = ()
    tiles: int = 0
    prediction: Prediction[Any] = field(default_factory=Prediction)
    novelty: float | None = None
    unfamiliar: bool = False
    flags: Sequence[str] = ()
    tissue_lost: float | None = None

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, self.reasons))

    def columns(self, whole_patient: bool) -> dict[str, Any]:
        """Give `score`, the method's own columns, `tissue_lost` and `flag`."""
        of_patient = self.prediction.patient_row if whole_patient else {}
        row = {"score": np.nan, **self.prediction.row, **of_patient}
        flags = [row.pop("flag", ""), *self.flags]
        row |= {} if self.tissue_lost is None else {"tissue_lost": self.tissue_lost}
        row["flag"] = "; ".join(filter(None, flags))
        return row if self.status == SCORED else row | {"score": np.nan}

    def row(self, whole_patient: bool) -> dict[str, Any]:
        """Give its row of a table of results."""
        novelty = {} if self.novelty is None else {"novelty": self.novelty}
        about = {"tiles": self.tiles, **novelty, "reason": self.reason}
        return {"status": self.status, **self.columns(whole_patient), **about}


def _slide_doubts(model: SavedModel, case: Case, tiles: int, novelties: list[float]) -> list[str]:
    doubts, fewest = [], model.manifest.fewest_tiles
    if case.slides and tiles < fewest:
        doubts.append(f"too little tissue ({tiles} tiles; the model needs {fewest})")
    odd = {slide.id: own for slide, own in zip(case.slides, novelties, strict=False) if own > 1}
    if odd:
        which = f": {format_list(odd)}" if len(case.slides) > 1 else ""
        doubts.append(
            f"unlike the training cohort{which} ({max(odd.values()):.2f} times the limit)"
        )
    return doubts


def score_case(
    model: SavedModel, case: Case, fold: str = TEST, allow_unfamiliar: bool = False
) -> Result:
    """Predict for one case, and withhold the score if its input is out of distribution.

    Args:
        model: The trained model.
        case: Its input.
        fold: The fold model to use. Only the final model tests its input.
        allow_unfamiliar: Give the score all the same, beside the reason for doubt.
    """
    predictor, tiles = model.predictor(fold), sum(slide.job.tiles for slide in case.slides)
    try:
        prediction = predictor.predict(case)
    except SlideError as error:
        return Result(FAILED, [str(error)], tiles)
    novelties, doubts, (flags, lost) = [np.nan], [], quality_flags(case)
    flags += prediction.flags
    if fold == TEST:
        novelties = [
            round(float(np.median(model.novelty(own))), 3) for own in prediction.embeddings
        ]
        doubts = _slide_doubts(model, case, tiles, novelties) + predictor.covariates.doubts(case)
        flags += local_oddities(model, case, prediction.embeddings)
    damage = [
        f"damaged parts of {slide.id} were left out" for slide in case.slides if slide.damaged
    ]
    reasons = [prediction.refusal, *doubts, *prediction.notes, *damage]
    status = NOT_EVALUABLE if prediction.refusal else SCORED
    if doubts and status == SCORED and not allow_unfamiliar:
        status, prediction = NOT_EVALUABLE, replace(prediction, row={}, patient_row={})
    farthest = np.fmax.reduce([np.nan, *novelties])
    return Result(status, reasons, tiles, prediction, farthest, bool(doubts), flags, lost)
