"""A trained model's one way to predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from coverslip.contract.case import Case
from coverslip.contract.covariates import Covariates
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay, slide_figure
from coverslip.reports.sections import Figure

_SLIDES_SHOWN = 2


@dataclass(frozen=True)
class Prediction[D]:
    """What a predictor makes of one case.

    Attributes:
        row: `score`, where higher is the later class or the worse outcome; then its own columns.
        embeddings: For each slide a vector, or several, to test for out-of-distribution input.
        details: What the predictor's `overlays`, `diagnostics` and `explain` are given back.
        refusal: Why there is no score. The gate counts such a case as wrong.
        notes: What a reader should know of the score, such as an input that was missing.
        flags: Why a person should check the score. They join any that `row` has under `flag`.
        patient_row: Columns that hold only for a whole patient, such as a stage.
        tables: Rows for further CSV files, by their names.
        tile_rows: For a case of `tiles`, each one's `row`.
    """

    row: Mapping[str, Any] = field(default_factory=dict)
    embeddings: Sequence[np.ndarray] = ()
    details: D | None = None
    refusal: str = ""
    notes: Sequence[str] = ()
    patient_row: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    tile_rows: pd.DataFrame | None = None
    flags: Sequence[str] = ()


class Predictor[D](ABC):
    """A trained model. `D` is the type of its predictions' `details`.

    Attributes:
        covariates: The clinical and omics columns that it reads.

    Example:
        A classifier of bags::

            def predict(self, case):
                probabilities = softmax(case.bag_mean() @ self.weight)
                means = [bag.mean(axis=0) for bag in case.bags()]
                return Prediction(class_columns(probabilities, self.classes), means)
    """

    covariates: Covariates = Covariates()

    @abstractmethod
    def predict(self, case: Case) -> Prediction[D]:
        """Score one case. Evaluation, the gate, `predict`, Python and HTTP all call this.

        Raises:
            SlideError: This case cannot be read. The others go on.
        """

    def overlays(self, case: Case, details: D) -> Sequence[Overlay]:
        """Say what to draw over each of a case's slides, from its prediction's `details`."""
        return ()

    def explain(self, case: Case, details: D) -> list[Figure]:
        """Show in the report what drove a prediction: by default, slides beside their overlays."""
        drawn = zip(case.slides[:_SLIDES_SHOWN], self.overlays(case, details), strict=False)
        return [slide_figure(slide, overlay) for slide, overlay in drawn]

    def diagnostics(
        self, case: Case, details: D, annotations: Sequence[pd.DataFrame | None]
    ) -> Mapping[str, Any]:
        """Add columns to a held-out prediction, such as an ablation. None replaces one of its own.

        Args:
            case: The case that was scored.
            details: Those of its prediction.
            annotations: The labelled shapes of each of its slides, where it has any.
        """
        return {}

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Embed the training `data`, to test new slides against. Gives each row's patient too."""
        pairs = [
            (vector, patient)
            for patient, case in zip(data.units["patient"], data.cases(), strict=True)
            for vectors in (self.predict(case).embeddings if case.slides else ())
            for vector in np.atleast_2d(vectors)
            if vector.size
        ]
        return np.array([vector for vector, _ in pairs]), np.array([own for _, own in pairs])
