"""A model as MLflow loads it: a table of slide paths in, a table of scores out."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import TEMPORARILY_UNAVAILABLE
from mlflow.types import ColSpec, Schema

from coverslip.cohort.assembly import id_key
from coverslip.cohort.columns import CLINICAL
from coverslip.contract.case import Case
from coverslip.core.errors import CoverslipError, format_list
from coverslip.features.store import SlideJob, isolated, start_job
from coverslip.inference.scorer import Scorer, results_table
from coverslip.inference.scoring import FAILED, Result
from coverslip.slides.discovery import SlideFile, group_slides
from coverslip.slides.formats.zarr_store import is_store
from coverslip.slides.source import SlideError
from coverslip.training.saved_model import SavedModel

MAX_SLIDES = 1000
_LOCK = threading.Lock()  # one slide already uses every core


def signature() -> ModelSignature:
    """Describe the input columns that a model takes."""
    columns = [ColSpec("string", "slide"), ColSpec("double", "mpp", required=False)]
    columns += [ColSpec("string", name, required=False) for name in ("facts", "patient")]
    return ModelSignature(Schema(columns))


def _parse_covariates(texts: Iterable[str]) -> Case:
    """Gather the `facts` in some rows of one patient."""
    known: dict[str, Any] = {}
    for text in texts:
        try:
            own = {**json.loads(text)}
        except ValueError, TypeError, RecursionError:
            raise CoverslipError('facts must be a JSON object, such as {"TP53_mut": 1}') from None
        if clashing := [name for name in own if name in known and known[name] != own[name]]:
            raise CoverslipError(f"the patient's rows disagree on {format_list(clashing)}")
        known |= own
    omics = {name: value for name, value in known.items() if not name.startswith(CLINICAL)}
    clinical = {name.removeprefix(CLINICAL): known[name] for name in known if name not in omics}
    return Case(clinical=clinical, omics=pd.Series(omics, dtype=object) if omics else None)


class SlideModel:
    """Scores a `slide` column of paths. With `root`, it reads only below that folder.

    Optional columns are `patient`, `mpp` and `facts`, a JSON object of omics and clinical values.
    """

    def __init__(self, model: SavedModel, root: Path | None = None) -> None:
        self._model, self._root = model, root.resolve() if root else None

    def _allowed(self, path: Path) -> bool:
        return self._root is None or path.resolve().is_relative_to(self._root)

    def _file(self, given: str) -> SlideFile:
        path = (self._root or Path()) / given
        try:
            if self._allowed(path) and (path.is_file() or is_store(path)):
                (file,) = group_slides([path])
                if all(map(self._allowed, (file.path, *file.companions))):
                    return file
        except ValueError, OSError:
            pass  # not a possible path
        # One answer for absent and forbidden files, so that a caller cannot tell what exists.
        raise CoverslipError("no such file" + (" in the served folder" if self._root else ""))

    def _prepared(self, row: Any, scorer: Scorer) -> SlideJob:
        try:
            file = replace(self._file(row.slide), mpp=None if pd.isna(row.mpp) else float(row.mpp))
        except CoverslipError as error:
            return SlideJob(SlideFile(row.slide, Path()), "").failed(SlideError(str(error)))
        return isolated(lambda job: scorer.prepare(start_job(job.file)), SlideJob(file, ""))

    def _score(self, rows: pd.DataFrame) -> Result:
        """Score one row of a request, or one patient's rows."""
        try:
            values = _parse_covariates(rows["facts"].dropna())
            slides = [row for row in rows.itertuples() if row.slide or pd.isna(row.facts)]
            with _LOCK, tempfile.TemporaryDirectory() as store:
                scorer = Scorer(self._model, Path(store))
                jobs = [self._prepared(row, scorer) for row in slides]
                name = SlideJob(SlideFile("", Path(rows["slide"].iloc[0])), "")
                found = isolated(lambda _: scorer.score(jobs, values), name)
        except CoverslipError as error:
            return Result(FAILED, [str(error)])
        return found if isinstance(found, Result) else Result(FAILED, [found.message])

    def predict(self, slides: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Score each slide or, given `patient`, each patient. One failure stops no other."""
        if not 0 < len(slides) <= MAX_SLIDES:
            raise MlflowException.invalid_parameter_value(f"Send 1 to {MAX_SLIDES} slides.")
        given = slides.reindex(columns=["slide", "patient", "mpp", "facts"]).reset_index(drop=True)
        given = given.fillna({"slide": "", "patient": ""}).astype({"slide": str, "patient": str})
        keys = given["patient"].str.strip().map(id_key)
        pools = self._model.unit == "patient" and (keys != "").any()
        if pools and (keys == "").any():
            raise MlflowException.invalid_parameter_value("Give patient in every row, or in none.")
        rows = [
            {"patient": own["patient"].iloc[0], "slides": int((own["slide"] != "").sum())}
            | self._score(own).row(True)
            if pools
            else {"slide": own["slide"].iloc[0]} | self._score(own).row(False)
            for _, own in given.groupby(keys if pools else given.index, sort=False)
        ]
        table = results_table(self._model, rows, "patient" if pools else "slide")
        return table.astype(object).where(table.notna(), None)  # JSON has null, and no NaN


class CurrentModel:
    """Answers each request with the model that `current` then gives, so that a server never goes
    on with a champion that has been replaced or rolled back."""

    def __init__(self, current: Callable[[], SavedModel], root: Path) -> None:
        self._current, self._root = current, root

    def predict(self, slides: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            with _LOCK:
                model = self._current()
        except CoverslipError as error:
            raise MlflowException(str(error), TEMPORARILY_UNAVAILABLE) from None
        return SlideModel(model, self._root).predict(slides)


def _load_pyfunc(path: str) -> SlideModel:
    return SlideModel(SavedModel(path))
