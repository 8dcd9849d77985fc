"""From a study's table and folders to a checked cohort, with every problem found on the way."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from coverslip.cohort import assembly
from coverslip.cohort.adequacy import count_rules
from coverslip.cohort.cohort import Cohort
from coverslip.cohort.columns import parse_table
from coverslip.cohort.expectations import Finding, validate
from coverslip.cohort.folds import import_split
from coverslip.cohort.identity import similar_ids
from coverslip.cohort.omics import ENOUGH_OMICS, gather_omics
from coverslip.cohort.plausibility import Doubt, unconfirmed
from coverslip.cohort.sources import TableSource, read_sources
from coverslip.cohort.splits import TEST, draw_split
from coverslip.core.errors import CoverslipError, bulleted, by_cause, first_of, format_list
from coverslip.core.hashing import files_below
from coverslip.core.progress import log
from coverslip.features.bag_discovery import spare_arrays
from coverslip.pipeline.data import file_checks
from coverslip.pipeline.data.annotations import annotate
from coverslip.pipeline.data.tile_folders import tile_paths
from coverslip.pipeline.fingerprints.inventory import FolderIndex, take_inventory
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import reused_parts
from coverslip.pipeline.study import Study
from coverslip.slides.discovery import SlideFile, clashing_ids


@dataclass
class CohortValidation:
    """The checks of one cohort. `cohort` is None if they could not get as far as making it."""

    project: Project
    study: Study
    inventory: dict[str, FolderIndex] = field(default_factory=dict)
    trains: bool = True
    findings: list[Finding] = field(default_factory=list)
    cohort: Cohort | None = None
    failed: int = 0
    omics: pd.DataFrame | None = None
    spare: dict[str, str] = field(default_factory=dict)  # files that repeat another, and why

    @property
    def problems(self) -> list[str]:
        return [problem for finding in self.findings for problem in finding.problems]

    def require(self) -> Cohort:
        """Return the cohort, or raise with all its problems."""
        if self.problems or self.cohort is None:
            raise CoverslipError(
                bulleted(f"The cohort of {self.study.name} cannot run:", self.problems)
            )
        return self.cohort

    @property
    def _needs_every_slide(self) -> bool:
        """Whether a lost slide drops its patient. A cohort only scored follows `predict`."""
        return self.study.outcome.sums_over_slides or (
            self.study.method.unit == "patient" and not self.trains
        )

    def run(self) -> None:
        if self.study.cohort.tiles:
            self._from_tiles()
        else:
            self._from_slides()
        if self.cohort is not None:
            if not self.study.cohort.group_by:
                self._check_ids(self.cohort)
            nobody = self.cohort.units.empty and not self.problems
            reasons = ", ".join(sorted(set(self.cohort.left_out.values())))
            self._record(
                "Some patients remain", [f"Everyone is left out: {reasons}."] if nobody else []
            )
            annotated = all(not f.problems for f in self.findings if f.title.startswith("Annot"))
            if self.trains and annotated and not self.cohort.units.empty:
                self._split(self.cohort)

    def _record(self, title: str, problems: list[str]) -> bool:
        self.findings.append(Finding(title, problems))
        return not problems

    def _record_doubts(self, title: str, doubts: list[Doubt]) -> None:
        self._record(title, first_of(unconfirmed(doubts, self.study.cohort.confirmed)))

    def _check_ids(self, cohort: Cohort) -> None:
        doubts, distinct = similar_ids(cohort.units)
        self._record_doubts("No patient has two ids", doubts)
        if distinct:
            pairs = format_list(" and ".join(ids) for ids in distinct)
            log.info("These ids look alike, and their rows show different patients: %s", pairs)

    def _files(self) -> pd.DataFrame | None:
        absent = [
            f"{'annotations.folder' if kind == 'annotations' else f'cohort.{kind.split()[0]}'}:"
            f" {self.project.path(listing['folder'])} is absent, or holds no usable files."
            " Check the path, or `dvc pull`."
            for kind, listing in self.inventory.items()
            if not listing["entries"]
        ]
        if not self.inventory or not self._record("The folders hold files", absent):
            return None
        folders, bags = list[pd.DataFrame](), self.study.cohort.features
        for kind, listing in self.inventory.items():
            if kind != "annotations":
                files = pd.DataFrame(listing["entries"]).assign(test=kind == "test_tiles")
                folders.append(self._bags(files, listing["folder"], folders) if bags else files)
        files = pd.concat(folders, ignore_index=True)
        # The order of a patient's bags must not depend on that of the folders.
        return files.sort_values("id", kind="stable", ignore_index=True) if bags else files

    def _bags(self, files: pd.DataFrame, folder: str, earlier: list[pd.DataFrame]) -> pd.DataFrame:
        """Set aside a folder's bags that it has in another format, or that an earlier one has."""
        if not isinstance(self.study.cohort.features, str):
            files["path"] = [str(Path(folder, path)) for path in files["path"]]
        paths = files["path"].map(Path)
        spare = paths.isin(spare_arrays(paths))
        seen = {pair for own in earlier for pair in zip(own["id"], own["digest"], strict=True)}
        copies = pd.MultiIndex.from_frame(files[["id", "digest"]]).isin(seen)
        self.spare |= dict.fromkeys(files["path"][spare], "the slide's .h5 is read")
        self.spare |= dict.fromkeys(files["path"][copies], "a copy of an earlier folder's bag")
        return files[~spare & ~copies]

    def _locate(self, path: str) -> Path:
        return self.project.path(self.study.cohort.file(path))

    def _sources(self, ids: list[str]) -> list[TableSource]:
        """Read the tables, with their ids spelt as in the files' names `ids`."""
        settings = self.study.cohort
        patients = [] if settings.slide else assembly.patients_in(ids, settings.patient_from_slide)
        main, *joined = read_sources(settings, self.project.path, patients)
        if settings.slide and main.has(settings.slide):
            main = main.with_ids(settings.slide, ids)
        return [main, *joined]

    def _rows(self, per_slide: bool, files: pd.DataFrame | None) -> pd.DataFrame | None:
        try:
            sources = self._sources([] if files is None else list(files["id"]))
        except CoverslipError as error:
            self._record("The table can be read", [str(error)])
            return None
        self._record("The table can be read", [])
        outcome = self.study.outcome
        parsed = parse_table(sources, self.study.cohort, outcome.read, outcome.required, per_slide)
        self._record("The columns exist", parsed.absent)
        rules, pattern = parsed.rules, self.study.cohort.patient_from_slide
        if files is not None:  # whoever has no file is left out, whatever their row holds
            used = assembly.have_files(parsed.rows, files["id"], pattern)
            rules = [rule.on(used | parsed.rows["patient"].isna()) for rule in rules]
        self.findings += validate(rules, sources[0].name)
        self._record("No input gives the outcome away", parsed.misused)
        self._record_doubts(
            "The columns mean what the study says", [] if parsed.absent else parsed.doubts
        )
        if settings := self.study.config.omics:
            patients = parsed.rows["patient"].dropna()
            self.omics, problems = gather_omics(sources, settings, patients, parsed.outcome_columns)
            self._record("The omics are numbers", problems)
        return None if parsed.absent else parsed.rows

    def _joined(self) -> Cohort | None:
        settings, per_slide = self.study.cohort, self.study.method.unit != "patient"
        files = self._files()
        rows = self._rows(per_slide, files) if settings.table else None
        if files is None:
            return None if self.inventory or rows is None else assembly.from_rows(rows)
        named = [
            SlideFile(name, self._locate(path)) for name, path in files[["id", "path"]].to_numpy()
        ]
        self._record("Slide ids are unique", clashing_ids(named))
        if not settings.table:
            rows, finding = assembly.rows_of_files(files["id"], settings)
            self.findings.append(finding)
        if rows is None:
            return None
        files = files.rename(columns={"id": "slide"}).drop(columns="test")
        cohort, findings = assembly.join(rows, files, settings, per_slide)
        self.findings += findings
        cohort = replace(cohort, unused=cohort.unused | self.spare)
        if self._needs_every_slide:
            short = assembly.absent_slides(rows, files["slide"])
            cohort = cohort.without_patients(
                dict.fromkeys(short, "a listed slide has no file") | cohort.left_out
            )
        if not self.study.schema:  # the files of patients with no outcome need not open
            cohort = assembly.with_outcomes(cohort, self.study.outcome.required)
        return self._check_files(cohort)

    def _from_slides(self) -> None:
        if (cohort := self._joined()) is None:
            return
        train_only = None
        if "annotations" in self.inventory and len(cohort.slides):
            listing = self.inventory["annotations"]
            cohort, findings = annotate(self.project, self.study, cohort, listing)
            self.findings += findings
            if self.study.schema and not self.study.schema.optional:
                key = "slide" if "slide" in cohort.units else "patient"
                train_only = cohort.units[key].isin(cohort.slides.dropna(subset="annotation")[key])
        cohort = assembly.with_outcomes(cohort, self.study.outcome.required, train_only)
        if self.omics is not None and len(self.omics):
            lacking = sorted(set(cohort.units["patient"]) - set(self.omics.index))
            cohort = cohort.without_patients(dict.fromkeys(lacking, "no omics"))
            given = self.omics.dropna(axis=1, how="all").notna().mean(axis=1)
            sparse = sorted(set(given.index[given < ENOUGH_OMICS]) & set(cohort.units["patient"]))
            reason = f"under {ENOUGH_OMICS:.0%} of the omics values"
            cohort = cohort.without_patients(dict.fromkeys(sparse, reason))
            note = (
                f"{self.omics.shape[1]} omics columns;"
                f" {self.omics.isna().mean(axis=None):.1%} of values are missing."
            )
            cohort = replace(cohort, omics=self.omics).with_notes(note)
        if (groups := self.study.outcome.strata(cohort.units)) is not None:
            cohort = replace(cohort, units=cohort.units.assign(reference_group=groups))
        self.cohort = cohort

    def _check_files(self, cohort: Cohort) -> Cohort:
        settings, empty = self.study.cohort, {}
        if settings.features:
            store = self.project.store("bag-means")
            failures, infos, means = file_checks.inspect_bags(self._locate, cohort.slides, store)
            if self._record("All bags were made in one way", file_checks.unlike_bags(infos)):
                filled = cohort.slides[cohort.slides["slide"].isin(means)]
                doubts = file_checks.bag_doubts(
                    list(filled["slide"]),
                    list(filled["patient"]),
                    [means[name] for name in filled["slide"]],
                )
                self._record_doubts("No two patients have nearly the same bag", doubts)
            tiles = {slide: info.tiles for slide, info in infos.items()}
            empty = {slide: ("no tissue", "an empty bag") for slide in tiles if not tiles[slide]}
            counts = [tiles.get(slide, 0) for slide in cohort.slides["slide"]]
            cohort = replace(cohort, slides=cohort.slides.assign(tiles=counts))
        elif files_below(folder := self.project.path(str(settings.slides))):
            failures, notes = file_checks.inspect_slides(
                folder, cohort.slides, settings.mpp, self.study.config.tiling
            )
            by_row = [notes.get(slide, "") for slide in cohort.slides["slide"]]
            cohort = replace(cohort, slides=cohort.slides.assign(note=by_row))
        else:
            return cohort  # known from the inventory alone; the store has its tiles, or says not
        self.failed = len(failures)
        allowed = self.failed <= settings.allow_failed_slides
        advice = "To go on without such files, set cohort.allow_failed_slides."
        self._record("Every file opens", [] if allowed else [*by_cause(failures.values()), advice])
        return cohort.without_slides(empty, self.study.outcome.sums_over_slides).without_slides(
            {slide: ("unreadable slide", why) for slide, why in failures.items()},
            self._needs_every_slide,
        )

    def _from_tiles(self) -> None:
        settings, files = self.study.cohort, self._files()
        if files is not None:
            self.cohort, findings = assembly.from_tiles(
                files.drop(columns="id"),
                settings,
                self.study.outcome.meanings,
                self.study.outcome.exclude,
            )
            self.findings += findings
            if files_below(self.project.path(str(settings.tiles))):
                paths = tile_paths(self.project, self.study, self.cohort.units)
                self._record(
                    "Tiles are readable squares of one size", file_checks.inspect_tiles(paths)
                )

    def _train_only(self, cohort: Cohort) -> tuple[set[str], list[str]]:
        """Find the patients who cannot be held out, and give notes that say why."""
        patients, reused = cohort.units["patient"], reused_parts(self.project, self.study).values()
        known = cohort.units.filter(self.study.outcome.required).notna().all(axis=1)
        seen = [part.model.trained_on(cohort) for part in reused if part.shapes_scores]
        kinds = {
            "have annotations and no outcome": set(patients) - set(patients[known]),
            "shaped a reused model": set().union(*seen),
        }
        notes = [
            f"{len(p)} patients {why}, so are never held out." for why, p in kinds.items() if p
        ]
        if (train_only := set().union(*kinds.values())) == set(patients):
            raise CoverslipError(f"Nobody can be held out. {notes[-1]} Add other patients.")
        return train_only, notes

    def _split(self, cohort: Cohort) -> None:
        units, folds = cohort.units, self.study.cohort.folds
        try:
            train_only, notes = self._train_only(cohort)
            cohort = cohort.with_notes(*notes)
            if folds:
                patient_of = {patient.casefold(): patient for patient in units["patient"]}
                slides = cohort.slides.reindex(columns=["slide", "path", "patient"])
                for slide, path, patient in slides.to_numpy():
                    names = map(str.casefold, (slide, Path(path).name, Path(path).stem))
                    patient_of |= dict.fromkeys(names, patient)
                split = import_split(self.project.path(folds), patient_of)
                others = set(units["patient"]) - train_only - set(split.folds[TEST].train)
                reasons = dict.fromkeys(sorted(others), "not in the imported folds")
            else:
                given = set(units["patient"][units["test"]]) if "test" in units else None
                before = self.project.scorings(self.study.name).exists()
                rest = units[~units["patient"].isin(train_only)]
                split, reasons = draw_split(rest, self.study.config.split, given, before), {}
        except CoverslipError as error:
            self._record("The patients can be split", [str(error)])
            return
        self._record("The patients can be split", [])
        cohort = replace(cohort, split=split.only_training(train_only))
        self.cohort = cohort.without_patients(reasons)
        try:
            self.cohort = self.study.outcome.trainable(self.cohort)
        except CoverslipError as error:
            self._record("Some target has enough patients", [str(error)])
        if self.study.trained_parts:
            groups = self.study.outcome.required_groups(self.cohort.units)
            self.findings += validate(count_rules(self.cohort, groups))


def validate_cohort(project: Project, study: Study, split: bool = True) -> CohortValidation:
    """Run every check that can be run. Without `split`, the cohort is only to be scored."""
    validation = CohortValidation(project, study, take_inventory(project, study), split)
    validation.run()
    return validation
