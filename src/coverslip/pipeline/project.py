"""A project: where its files are."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.files import user_path
from coverslip.core.hashing import files_below
from coverslip.core.settings import read_yaml
from coverslip.mlops.gate.policy import policy_name
from coverslip.mlops.tracking.location import Location
from coverslip.pipeline.study import Params, Study, parse_study
from coverslip.pipeline.versioning import raw_data


@dataclass(frozen=True)
class Project:
    """A folder with `params.yaml` and `pipelines/`.

    Attributes:
        root: The folder.

    Example:
        >>> Project.find("my-project").studies  # doctest: +SKIP
        ('er', 'blca')
    """

    root: Path

    @classmethod
    def find(cls, start: Path | str = ".") -> Project:
        """Find the project that holds the folder `start`."""
        folder = user_path(start, "The project").resolve()
        for root in (folder, *folder.parents):
            if (root / "params.yaml").is_file() and (root / "pipelines").is_dir():
                return cls(root)
        raise CoverslipError(f"{folder} is in no project. Go to one, or run `coverslip init DIR`.")

    @cached_property
    def _params(self) -> dict[str, Any]:
        return read_yaml(self.root / "params.yaml")

    @cached_property
    def studies(self) -> tuple[str, ...]:
        """The studies that `dvc repro` runs."""
        return Params.parse(self._params, "params.yaml").studies

    @property
    def shared(self) -> dict[str, Any]:
        """The settings in `params.yaml` that studies inherit."""
        return {key: value for key, value in self._params.items() if key != "studies"}

    def require(self, name: str) -> str:
        """Return `name`, or raise if there is no such study."""
        known = sorted(path.stem for path in (self.root / "pipelines").glob("*.yaml"))
        if name not in known:
            raise CoverslipError(f"There is no pipelines/{name}.yaml. {suggest(name, known)}")
        Params.parse(self._params | {"studies": [name]}, "params.yaml")
        return name

    @cached_property
    def _data(self) -> Path:
        """The `data/` folder, after taking in what DVC has pulled."""
        raw_data.receive(self.home)
        return self.home / raw_data.DATA

    def study(self, name: str) -> Study:
        source = f"pipelines/{self.require(name)}.yaml"
        return parse_study(
            name, read_yaml(self.root / source), self.shared, source, locate=self.path
        )

    def path(self, given: str) -> Path:
        """Resolve a path from a study file."""
        path = self.root / Path(given).expanduser()
        if path.is_relative_to(data := self.root / raw_data.DATA):
            return self._data / path.relative_to(data)
        return path

    def local_weights(self, study: Study) -> str | None:
        """Return the encoder's folder as the study gives it, or None if it is on the hub."""
        encoder = study.config.encoder
        if "bags" not in study.reads:
            return None
        if not study.cohort.slides:  # a model can carry the encoder of bags from `coverslip embed`
            return encoder.weights
        return encoder.weights or (encoder.name if self.path(encoder.name).is_dir() else None)

    @property
    def home(self) -> Path:
        """The main checkout. `dvc exp run --temp` runs in a copy, which shares its stores."""
        main = Path(os.environ.get("DVC_ROOT", self.root)).resolve()
        return main if self.root.is_relative_to(main / ".dvc") else self.root

    @property
    def location(self) -> Location:
        return Location.of(self.home)

    def store(self, kind: str) -> Path:
        """Locate a folder of content-addressed work, shared by studies and never a DVC output."""
        return self.home / ".coverslip" / "store" / kind

    def work(self, study: str) -> Path:
        return self.root / "work" / study

    def results(self, study: str) -> Path:
        return self.root / "results" / study

    def registry(self, study: str) -> Path:
        return self.root / "registry" / study

    def policy_file(self, study: str) -> Path:
        """Return the path of a study's policy, which need not exist."""
        folder = self.root / "registry"
        found = [path.relative_to(folder).as_posix() for path in files_below(folder)]
        return folder / policy_name(study, found)

    def signed(self, study: str) -> Path:
        """Locate a file that each sign-off changes, so that `dvc repro` gates again."""
        return self.home / ".coverslip" / "signed" / study

    def scorings(self, study: str) -> Path:
        return self.home / "registry" / study / "scorings.jsonl"
