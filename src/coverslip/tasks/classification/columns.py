"""The columns of a prediction of a class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

REFER = "refer"
THRESHOLD = "threshold"  # the column of a model that is set to a sensitivity


def class_indices(labels: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Give each label's position among the classes."""
    return labels.map({name: index for index, name in enumerate(classes)}).to_numpy(np.int64)


def class_columns(probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Give `score`, `predicted` and `p_<class>`, of one case's probabilities or of rows of them.

    The score is the expected class, scaled from 0 to 1.
    """
    return {
        "score": probabilities @ np.linspace(0, 1, len(classes)),
        "predicted": np.array(classes, object)[probabilities.argmax(axis=-1)],
        **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
    }
