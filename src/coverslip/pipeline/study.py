"""A study file: `pipelines/<study>.yaml`, over the shared settings in `params.yaml`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from coverslip.cohort.settings import ClassOutcome, CohortSettings, SplitSettings
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.settings import Settings
from coverslip.features.recipe import EncoderSettings
from coverslip.methods.catalogue import find_method
from coverslip.methods.contract import Method
from coverslip.slides.settings import Tiling

# A study's name goes into shell commands, paths and registry queries.
StudyName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class TuneSettings(Settings):
    """The search that precedes each fit."""

    trials: int = Field(0, ge=0, le=10_000, description="for each fit; 0 uses the defaults")
    parallel: int = Field(1, ge=1, description="above 1, the result depends on timing")


class Shared(Settings):
    """The sections that `params.yaml` may set for every study."""

    tiling: Tiling = Tiling()
    encoder: EncoderSettings = EncoderSettings()
    split: SplitSettings = SplitSettings()
    tune: TuneSettings = TuneSettings()
    seed: int = Field(0, ge=0, lt=2**32)


class Params(Shared):
    """`params.yaml`."""

    studies: tuple[StudyName, ...]


class StudyFile(Shared):
    """The sections of a study. The method gives `outcome` and `model` their shape."""

    method: str
    intended_use: str = ""
    cohort: CohortSettings
    outcome: dict[str, Any]
    model: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """A study with every setting resolved."""

    name: str
    file: StudyFile
    method: Method[Any]
    outcome: Any
    model: Settings

    @property
    def cohort(self) -> CohortSettings:
        return self.file.cohort

    @property
    def summary(self) -> str:
        """What the study's model does, in a sentence or two."""
        if not isinstance(self.outcome, ClassOutcome):
            return self.method.summary
        subject = f" of {self.outcome.column}" if self.outcome.column else ""
        return f"{self.method.summary} The classes{subject} are {', '.join(self.outcome.classes)}."

    def resolved(self) -> dict[str, Any]:
        """A study file that spells out every setting that applies, but those to be searched."""
        searched = {key for part in self.method.parts.values() for key in part.space}
        searched = searched - self.model.model_fields_set if self.file.tune.trials else set()
        model = {key: value for key, value in self.model.plain().items() if key not in searched}
        values = self.file.plain() | {"outcome": self.outcome.plain(), "model": model}
        if self.cohort.features:
            values["encoder"] = {"weights": self.file.encoder.weights}
        order = ["method", "intended_use", "cohort", "outcome", "model", *Shared.model_fields]
        return {key: values[key] for key in order if key not in _unused_sections(self.cohort)}


def _unused_sections(cohort: CohortSettings) -> dict[str, str]:
    unused = {} if cohort.slides else {"tiling": "no slides are cut"}
    unused |= {"encoder": "model.backbone is the network"} if cohort.tiles else {}
    return unused | ({"split": "cohort.folds gives the split"} if cohort.folds else {})


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, Mapping) and isinstance(under.get(key), Mapping):
            merged[key] = _merged(under[key], value)
        elif value is not None:
            merged[key] = value
    return merged


def _misfits(given: Mapping[str, Any], study: Study) -> list[str]:
    cohort, unused = study.cohort, _unused_sections(study.cohort)
    problems = [
        f"{key}: has no effect, as {why}. Remove it." for key, why in unused.items() if key in given
    ]
    if cohort.features and set(given.get("encoder") or ()) - {"weights"}:
        problems.append("encoder: the bags are already made, so only `weights` has an effect.")
    if ("patches" in study.method.inputs) != (cohort.tiles is not None):
        wanted = "cohort.tiles" if cohort.tiles is None else "cohort.slides or cohort.features"
        problems.append(f"{study.method.name} needs {wanted}.")
    if isinstance(study.outcome, ClassOutcome) and cohort.table and not study.outcome.column:
        problems.append("outcome.column: name the column that holds the class.")
    return problems


def parse_study(
    name: str, given: Mapping[str, Any], shared: Mapping[str, Any], source: object
) -> Study:
    """Resolve a study's settings, or say what is wrong with them."""
    file = StudyFile.parse(_merged(shared, given), source)
    method = find_method(file.method)
    if "folds" not in file.split.model_fields_set and file.split.by == "patient":
        split = file.split.model_copy(update={"folds": method.folds})
        file = file.model_copy(update={"split": split})
    outcome = method.outcome_type.parse(file.outcome, f"{source}, under outcome,")
    model = method.settings_type.parse(file.model, f"{source}, under model,")
    study = Study(name, file, method, outcome, model)
    if problems := _misfits(given, study):
        raise CoverslipError(bulleted(f"{source} needs mending:", problems))
    return study
