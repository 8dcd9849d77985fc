"""`model.json`: all that a model records beside its weights."""

from pathlib import Path
from typing import Any

from pydantic import Field

from coverslip.contract.inputs import Input
from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json, require_format
from coverslip.core.settings import Settings
from coverslip.features.recipe import Recipe

FORMAT = 2
FILE = "model.json"


class IdColumns(Settings):
    """What the study's tables call their ids, so that a new table may do the same."""

    patient: str | None = None
    slide: str | None = None
    joined: tuple[str, ...] = ()


class StudyRecord(Settings):
    """What a model keeps of its study. `reused` names the model behind each reused part."""

    reads: tuple[Input, ...] = ()
    id_columns: IdColumns = IdColumns()
    reused: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False
    patient_from_slide: str | None = None


class Manifest(StudyRecord):
    """A model's recipe and settings."""

    format: int = FORMAT
    method: str
    outcome: dict[str, Any]
    recipe: Recipe | None = Field(description="None for another tool's bags")
    settings: dict[str, dict[str, Any]] = Field(description="the `model` section, by fold")
    fewest_tiles: int = Field(description="below which a patient has too little tissue")
    data: str = Field(description="a hash of the dataset")
    seed: int
    seen: str | None = Field(None, description="a hash of seen.json, which format 1 holds itself")
    bag_origin: dict[str, str] = Field({}, description="how another tool's bags say they were made")

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        if not (folder / FILE).is_file():
            raise CoverslipError(f"{folder} is not a Coverslip model: it has no {FILE}.")
        stored = read_json(folder / FILE)
        require_format(stored["format"], FORMAT, folder)
        return cls.parse(stored, folder / FILE)
