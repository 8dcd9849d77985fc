"""A study file: `pipelines/<study>.yaml`, over the shared settings in `params.yaml`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from coverslip.cohort.settings import CohortSettings, OmicsSettings, SplitSettings
from coverslip.contract.inputs import Input
from coverslip.contract.method import Method, Setup
from coverslip.core.errors import CoverslipError, bulleted, suggest
from coverslip.core.settings import Settings, merged
from coverslip.features.recipe import EncoderSettings
from coverslip.methods.catalogue import find_method
from coverslip.mlops.cluster.settings import TuneSettings
from coverslip.slides.settings import AnnotationSchema, AnnotationSettings, Tiling

# A study's name goes into shell commands, paths and registry queries.
StudyName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


_OFFERS: dict[str, set[Input]] = {
    "cohort.slides": {"bags", "pixels"},
    "cohort.features": {"bags"},
    "cohort.tiles": {"patches"},
    "omics": {"omics"},
}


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
    annotations: AnnotationSettings | None = None
    omics: OmicsSettings | None = None
    reuse: dict[str, str] = Field({}, description="a part: STUDY, or STUDY/VERSION")
    model: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """A study with every setting resolved."""

    name: str
    config: StudyFile
    method: Method[Any]
    outcome: Any
    model_settings: Settings

    @cached_property
    def cohort(self) -> CohortSettings:
        """The cohort as the model reads it. Slides that are given beside bags are left out."""
        given = self.config.cohort
        return given.model_copy(update={"slides": None}) if self.backdrops else given

    @property
    def backdrops(self) -> str | None:
        """The folder of slides that the heatmaps of `cohort.features` are drawn over."""
        return self.config.cohort.slides if self.config.cohort.features else None

    @property
    def _offered(self) -> frozenset[Input]:
        config = self.config.model_copy(update={"cohort": self.cohort})
        offered = [kinds for key, kinds in _OFFERS.items() if attrgetter(key)(config)]
        return self.method.inputs & frozenset().union(*offered)

    @cached_property
    def setup(self) -> Setup:
        """What the method declares for this study."""
        return self.method.setup(
            self.model_settings, self.outcome, self._offered, self.config.tiling
        )

    @property
    def reads(self) -> frozenset[Input]:
        """The inputs that the method takes from this study."""
        return self._offered - self.setup.unused_inputs

    @property
    def schema(self) -> AnnotationSchema | None:
        return None if self.cohort.tiles else self.setup.annotations

    @property
    def trained_parts(self) -> list[str]:
        """The parts that are neither reused nor left empty."""
        parts = self.setup.parts.items()
        return [name for name, spec in parts if spec.enabled and name not in self.config.reuse]

    @property
    def labelled_by_annotations(self) -> bool:
        """Whether all labels come from annotations, so that the study needs no table."""
        return self.method.unit in ("region", "tile")

    @property
    def summary(self) -> str:
        """What the study's model does, in a sentence or two."""
        return f"{self.method.summary} {self.outcome.summary}".strip()

    def resolved(self) -> dict[str, Any]:
        """Return the study file with every setting that applies, except those to be searched."""
        searched = {key for part in self.setup.parts.values() for key in part.space}
        model = self.model_settings.to_json()
        for key in searched if self.config.tune.searches else ():
            outer, _, inner = key.partition(".")
            if not self.model_settings.is_set(key):
                del (model[outer] if inner else model)[inner or outer]
        values = self.config.to_json() | {"outcome": self.outcome.to_json(), "model": model}
        values["tiling"]["stain"] = self.config.tiling.stain or "none"
        if self.cohort.features:
            values["encoder"] = {"weights": self.config.encoder.weights}
        optional = [key for key in ("annotations", "omics", "reuse") if values[key]]
        order = ["method", "intended_use", "cohort", "outcome", *optional, "model"]
        return {k: values[k] for k in (*order, *Shared.model_fields) if k not in _unused(self)}


def _unused(study: Study) -> dict[str, str]:
    """List the sections that would have no effect, and why."""
    reasons = {
        "tiling": not study.cohort.slides and "no slides are cut",
        "encoder": "bags" not in study.reads and "the model takes no features",
        "split": study.cohort.folds and "cohort.folds gives the split",
        "annotations": not study.schema and "the method reads none from these inputs",
        "omics": "omics" not in study.reads and "the model reads none",
    }
    return {section: why for section, why in reasons.items() if why}


def _missing_inputs(study: Study, trains: bool) -> list[str]:
    cohort, method, schema = study.cohort, study.method, study.schema
    takes = [key for key, kinds in _OFFERS.items() if kinds & method.inputs]
    folder = cohort.slides or cohort.features or cohort.tiles
    if study.backdrops and "bags" not in method.inputs:
        return [f"{method.name} takes no bags. Remove cohort.features."]
    if not study.reads or (folder and not study.reads - {"omics"}):
        wanted = (
            "takes no slides with these settings" if study.reads else f"needs {' or '.join(takes)}"
        )
        return [f"{method.name} {wanted}."]
    column = getattr(study.outcome, "column", "")
    lacks = {
        f"{method.name} needs cohort.table.": not (cohort.table or study.labelled_by_annotations),
        f"{method.name} needs annotations.": schema
        and not (schema.optional or study.config.annotations)
        and (study.labelled_by_annotations or (trains and study.trained_parts)),
        "model.clinical needs columns in cohort.clinical. Name some.": trains
        and getattr(study.model_settings, "clinical", False)
        and not cohort.clinical,
        "outcome.column: name the column that holds the class.": column is None
        and not study.labelled_by_annotations,
        "outcome.column: the classes come from labels. Remove it.": column
        and study.labelled_by_annotations,
    }
    return [problem for problem, applies in lacks.items() if applies]


def _invalid_settings(given: Mapping[str, Any], study: Study) -> list[str]:
    unused, reusable = _unused(study), [n for n, part in study.setup.parts.items() if part.reusable]
    problems = [
        f"{key}: has no effect, as {why}. Remove it." for key, why in unused.items() if key in given
    ]
    if study.cohort.features and set(given.get("encoder") or ()) - {"weights"}:
        problems.append("encoder: the bags are already made, so only `weights` has an effect.")
    problems += [
        f"reuse: no model can stand in for '{part}'. {suggest(part, reusable)}"
        for part in study.config.reuse
        if part not in reusable
    ]
    return [*problems, *study.setup.problems]


def parse_study(
    name: str,
    given: Mapping[str, Any],
    shared: Mapping[str, Any],
    source: object,
    trains: bool = True,
    locate: Callable[[str], Path] | None = None,
) -> Study:
    """Resolve a study's settings, or say what is wrong with them."""
    values = merged(shared, given)
    method = find_method(StudyFile.parse(values, source).method)
    defaults = dict(method.defaults)
    if StudyFile.parse(values, source).split.by == "site":  # there may be few hospitals
        defaults.pop("split", None)
    file = StudyFile.parse(merged(defaults, values), source)
    outcome = method.outcome_type.parse(file.outcome, f"{source}, under outcome,")
    model = method.settings_type.parse(file.model, f"{source}, under model,", locate)
    study = Study(name, file, method, outcome, model)
    if problems := _missing_inputs(study, trains) or _invalid_settings(given, study):
        raise CoverslipError(bulleted(f"{source} is invalid:", problems))
    return study
