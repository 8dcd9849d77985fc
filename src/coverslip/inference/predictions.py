"""The tables that scoring a batch gives."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False)
class Predictions:
    """The results of `Model.predict`.

    Attributes:
        slides: A row for each slide: `slide`, `status`, `score`, the method's columns, `reason`.
        patients: A row for each patient, over all their slides; empty if no patients were named.
        embeddings: A vector for each slide that has one, indexed by its id: the mean of the
            features that the model gives its tiles.
        tables: The method's further tables by name, such as `nodes`.
    """

    slides: pd.DataFrame
    patients: pd.DataFrame
    embeddings: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]

    def __repr__(self) -> str:
        shown = ["slide", "patient", "status", "score", "predicted", "decision", "reason"]
        tables = {"slides": self.slides, "patients": self.patients}
        return "\n\n".join(
            f"Predictions.{name}\n{table.filter(shown)!r}"
            for name, table in tables.items()
            if len(table)
        )
