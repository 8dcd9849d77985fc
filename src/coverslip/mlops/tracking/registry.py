"""One study's versions in the MLflow registry."""

from __future__ import annotations

import json
import logging
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow
import requests
from filelock import FileLock
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import atomic, write_text
from coverslip.core.hashing import folder_digest
from coverslip.mlops.tracking.location import HASH_TAG, Location, sqlite_uri

if TYPE_CHECKING:
    from coverslip.inference.model import Model

ALIAS = "champion"
MODEL_PATH = "data/model"  # where MLflow puts a pyfunc's data folder
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")

logging.getLogger("urllib3").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Version:
    """A registered version."""

    study: str
    number: int
    run_id: str
    model_id: str
    tags: Mapping[str, str]

    @property
    def hash(self) -> str:
        return self.tags.get(HASH_TAG, "")

    def __str__(self) -> str:
        return f"{self.study}/{self.number}"


class Registry:
    """Finds, tags and loads the versions of one study."""

    def __init__(self, client: Any, location: Location, study: str) -> None:
        self.client, self.location, self.study = client, location, study

    def _version(self, found: Any) -> Version:
        model_id = found.source.removeprefix("models:/")
        return Version(self.study, int(found.version), found.run_id, model_id, found.tags)

    def experiment(self, name: str) -> str:
        """Return the id of an experiment, which is created or restored if need be."""
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        served = self.location.uri.startswith(("http", "databricks"))
        folder = None if served else (self.location.artifacts / name).as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens for agents
        return str(self.client.create_experiment(name, folder, kind))

    def versions(self) -> list[Version]:
        """List every version, oldest first."""
        found = self.client.search_model_versions(f"name = '{self.study}'")
        return sorted(map(self._version, found), key=lambda version: version.number)

    def find(self, model_hash: str) -> Version | None:
        """Find the version with this content hash."""
        return next((v for v in self.versions() if v.hash == model_hash), None)

    def resolve(self, reference: str | int) -> Version:
        """Find a version by its number, `<study>/<number>`, `latest`, or the start of its hash."""
        versions, wanted = self.versions(), str(reference).removeprefix(f"{self.study}/")
        if not versions:
            raise CoverslipError(f"No {self.study} model is in {self.location}. Run `dvc repro`.")
        if wanted == "latest":
            return versions[-1]
        for version in versions:
            if wanted == str(version.number) or (
                len(wanted) >= 8 and version.hash.startswith(wanted)
            ):
                return version
        numbers = format_list(reversed([version.number for version in versions]))
        raise CoverslipError(f"{self.study} has no version '{reference}'. Its versions: {numbers}.")

    def live(self) -> Version | None:
        """Return the version that MLflow's alias names."""
        try:
            return self._version(self.client.get_model_version_by_alias(self.study, ALIAS))
        except MlflowException as error:
            if error.error_code in _ABSENT:
                return None
            raise

    def set_live(self, version: Version | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.study, ALIAS)
        else:
            self.client.set_registered_model_alias(self.study, ALIAS, str(version.number))

    def tag(self, version: Version, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.study, str(version.number), key, value)

    # The client's own artifact methods remember a location by its id, for the whole process. After
    # a project is moved or copied they would read and write the old one.
    def run_files(self, run_id: str) -> Any:
        """Open the artifact repository of a run."""
        uri = self.client.get_run(run_id).info.artifact_uri
        return get_artifact_repository(uri, self.location.uri)

    def model_files(self, model_id: str) -> Any:
        """Open the artifact repository of a logged model."""
        uri = self.client.get_logged_model(model_id).artifact_location
        return get_artifact_repository(uri, self.location.uri)

    def artifact(self, version: Version, name: str) -> bytes | None:
        """Download a file that was logged with a version's run, if there is one."""
        files = self.run_files(version.run_id)
        if name not in [file.path for file in files.list_artifacts()]:
            return None
        with tempfile.TemporaryDirectory() as folder:
            return Path(files.download_artifacts(name, folder)).read_bytes()

    def keep(self, version: Version, name: str, text: str) -> None:
        """Store a text file with a version's run."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(text, encoding="utf-8")
            self.run_files(version.run_id).log_artifacts(folder)

    def record(self, version: Version, name: str) -> dict[str, Any]:
        """Read a JSON artifact; empty if there is none."""
        return json.loads(self.artifact(version, name) or "{}")

    def load(self, version: Version, afresh: bool = False) -> Model:
        """Load a version's model and check its hash. `afresh` ignores the local copy."""
        from coverslip.inference.model import Model
        from coverslip.training import membership

        copy = self.location.state / "downloads" / f"{version.hash}.files" / "model"
        whole = copy.exists() and folder_digest(copy) == version.hash
        if afresh or not whole:
            copy.parent.mkdir(parents=True, exist_ok=True)
            files = self.model_files(version.model_id)
            with tempfile.TemporaryDirectory(dir=copy.parent, prefix=".") as folder:
                fetched = Path(folder, MODEL_PATH)
                if files.list_artifacts(MODEL_PATH):
                    files.download_artifacts(MODEL_PATH, folder)
                if folder_digest(fetched) != version.hash:
                    raise CoverslipError(
                        f"The files of {version} in {self.location} do not match its hash: they"
                        " were changed or lost. Restore them, or delete the version and"
                        " run `dvc repro`."
                    )
                if not whole:
                    with atomic(copy) as scratch:
                        fetched.rename(scratch)
        seen = copy.with_name(membership.FILE)
        if (afresh or not seen.exists()) and (record := self.artifact(version, seen.name)):
            write_text(seen, record.decode())
        return Model(copy, str(version))


def connect(location: Location) -> Any:
    """Open an MLflow client under a lock: two processes creating a database at once break it."""
    location.state.mkdir(exist_ok=True)
    with FileLock(location.state / "mlflow.lock"):
        if location.configured or location.database.exists():
            location.follow_move()
        else:
            # Built aside, so that a kill leaves no half-made database.
            with atomic(location.database) as scratch:
                from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

                root = (location.artifacts / "default").as_uri()
                SqlAlchemyStore(sqlite_uri(scratch), root).engine.dispose()
        return mlflow.MlflowClient(location.uri, location.uri)


@contextmanager
def open_registry(location: Location, study: str) -> Iterator[Registry]:
    """Open a study's registry. A store failure within the block becomes a `CoverslipError`."""
    try:
        yield Registry(connect(location), location, study)
    except (MlflowException, requests.RequestException, sqlite3.DatabaseError) as error:
        text = " ".join(str(error).replace(location.uri, str(location)).split())
        if getattr(error, "error_code", "") == "INVALID_PARAMETER_VALUE":
            raise CoverslipError(f"MLflow does not take one of the values: {text[:400]}") from None
        unreachable = isinstance(error, requests.ConnectionError) or "Max retries exceeded" in text
        problem = "cannot be reached" if unreachable else f"failed: {text[:400]}"
        raise CoverslipError(
            f"The MLflow store {location} {problem}. Check it and MLFLOW_TRACKING_URI, then run"
            " this again. Trained models are kept in work/, and are not trained again."
        ) from None
