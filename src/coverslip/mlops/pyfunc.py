"""A model as MLflow loads it: a table of slide paths in, a table of scores out."""

import json
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from coverslip.core.errors import CoverslipError
from coverslip.features.store import start_job
from coverslip.methods.model import Model
from coverslip.methods.scoring import FAILED, Scorer
from coverslip.slides.discovery import SlideFile, group_slides

MAX_SLIDES = 1000


def signature() -> ModelSignature:
    """The input that a model takes."""
    columns = [ColSpec("string", "slide"), ColSpec("double", "mpp", required=False)]
    columns.append(ColSpec("string", "facts", required=False))
    return ModelSignature(Schema(columns))


def _facts(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError, RecursionError):
        raise CoverslipError('facts must be a JSON object, such as {"TP53_mut": 1}') from None


class SlideModel:
    """Takes a `slide` column of paths, and optionally `mpp` and `facts`, a JSON object of omics
    and clinical values. With `root`, reads only below it."""

    def __init__(self, model: Model, root: Path | None = None) -> None:
        self._scorer, self._root = Scorer(model), root.resolve() if root else None
        self._lock = threading.Lock()  # one slide already uses every core

    def _allowed(self, path: Path) -> bool:
        return self._root is None or path.resolve().is_relative_to(self._root)

    def _file(self, given: str) -> SlideFile:
        path = (self._root or Path()) / given
        try:
            if self._allowed(path) and path.is_file():
                (file,) = group_slides([path])
                if all(map(self._allowed, (file.path, *file.companions))):
                    return file
        except (ValueError, OSError):
            pass  # not a possible path
        # One answer for absent and forbidden files, so that a caller cannot tell what exists.
        raise CoverslipError("no such file" + (" in the served folder" if self._root else ""))

    def _score(self, given: str, mpp: float, facts: Any) -> dict[str, Any]:
        try:
            known = {} if pd.isna(facts) else _facts(facts)
            stated = None if pd.isna(mpp) else float(mpp)
            files = [replace(self._file(given), mpp=stated)] if given or not known else []
            with self._lock, tempfile.TemporaryDirectory() as store:
                jobs = [self._scorer.prepare(start_job(file), Path(store)) for file in files]
                return self._scorer.score(jobs, facts=known).row
        except CoverslipError as error:
            return {"status": FAILED, "score": float("nan"), "tiles": 0, "reason": str(error)}

    def predict(self, slides: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row for each slide. A slide that fails does not stop the others."""
        if not 0 < len(slides) <= MAX_SLIDES:
            raise MlflowException.invalid_parameter_value(f"Send 1 to {MAX_SLIDES} slides.")
        given = slides.reindex(columns=["slide", "mpp", "facts"]).to_numpy()
        rows = [{"slide": slide, **self._score(str(slide), *rest)} for slide, *rest in given]
        table = self._scorer.table(rows, "slide")
        return table.astype(object).where(table.notna(), None)  # JSON has null, and no NaN


def _load_pyfunc(path: str) -> SlideModel:
    return SlideModel(Model(path))
