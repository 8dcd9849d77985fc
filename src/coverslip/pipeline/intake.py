"""From a study's table and folders to a checked cohort, with every problem found on the way."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from coverslip.cohort import assembly
from coverslip.cohort.adequacy import count_rules
from coverslip.cohort.cohort import Cohort
from coverslip.cohort.columns import type_table
from coverslip.cohort.expectations import Finding, validate
from coverslip.cohort.folds import import_split
from coverslip.cohort.splits import TEST, draw_split
from coverslip.cohort.table import read_table
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.hashing import files_below
from coverslip.pipeline import inspection
from coverslip.pipeline.inventory import Listing, take_inventory
from coverslip.pipeline.patch_sets import tile_paths
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides.discovery import SlideFile, clashing_ids


@dataclass
class Intake:
    """The checks of one cohort. `cohort` is None if they could not get as far as making it."""

    project: Project
    study: Study
    inventory: dict[str, Listing] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    cohort: Cohort | None = None
    failed: int = 0

    @property
    def problems(self) -> list[str]:
        return [problem for finding in self.findings for problem in finding.problems]

    def require(self) -> Cohort:
        """The cohort, if it has no problems."""
        if self.problems or self.cohort is None:
            raise CoverslipError(
                bulleted(f"The cohort of {self.study.name} cannot run:", self.problems)
            )
        return self.cohort

    def run(self, split: bool) -> None:
        if self.study.cohort.tiles:
            self._from_tiles()
        else:
            self._from_table()
        if self.cohort is not None:
            nobody = self.cohort.units.empty and not self.problems
            reasons = ", ".join(sorted(set(self.cohort.left_out.values())))
            self._note(
                "Some patients remain", [f"Everyone is left out: {reasons}."] if nobody else []
            )
            if split and not self.cohort.units.empty:
                self._split(self.cohort)

    def _note(self, title: str, problems: list[str]) -> bool:
        self.findings.append(Finding(title, problems))
        return not problems

    def _files(self) -> pd.DataFrame | None:
        absent = [
            f"cohort.{kind}: {self.project.path(listing['folder'])} is absent, or holds no"
            " usable files."
            " Check the path, or `dvc pull`."
            for kind, listing in self.inventory.items()
            if not listing["entries"]
        ]
        if not self._note("The folders hold files", absent):
            return None
        return pd.concat(
            [
                pd.DataFrame(listing["entries"]).assign(test=kind == "test_tiles")
                for kind, listing in self.inventory.items()
            ],
            ignore_index=True,
        )

    def _rows(self) -> pd.DataFrame | None:
        settings = self.study.cohort
        path = self.project.path(str(settings.table))
        try:
            table = read_table(path, str(settings.patient), settings.sheet, settings.encoding)
        except CoverslipError as error:
            self._note("The table can be read", [str(error)])
            return None
        if not self._note("The table can be read", [] if len(table) else [f"{path} has no rows."]):
            return None
        typed = type_table(table, settings, self.study.outcome)
        self._note("The columns exist", typed.absent)
        self.findings += validate(typed.rules, settings.table)
        return None if typed.absent else typed.rows

    def _from_table(self) -> None:
        settings, rows, files = self.study.cohort, self._rows(), self._files()
        if files is None:
            return
        folder = self.project.path(settings.slides or settings.features or "")
        named = [SlideFile(name, folder / path) for name, path in files[["id", "path"]].to_numpy()]
        self._note("Slide ids are unique", clashing_ids(named))
        if rows is not None:
            files = files.rename(columns={"id": "slide"}).drop(columns="test")
            cohort, findings = assembly.join(rows, files, settings)
            self.findings += findings
            self.cohort = self._opened(cohort, folder)

    def _opened(self, cohort: Cohort, folder: Path) -> Cohort:
        settings, dropped = self.study.cohort, {}
        if settings.features:
            sound = self.project.store("sound-bags")
            failures, infos = inspection.inspect_bags(folder, cohort.slides, sound)
            self._note("All bags were made in one way", inspection.unlike_bags(infos))
            tiles = {slide: info.tiles for slide, info in infos.items()}
            dropped = {slide: ("no tissue", "an empty bag") for slide in tiles if not tiles[slide]}
            cohort.slides["tiles"] = [tiles.get(slide, 0) for slide in cohort.slides["slide"]]
        elif files_below(folder):
            failures, notes = inspection.inspect_slides(
                folder, cohort.slides, settings.mpp, self.study.file.tiling
            )
            cohort.slides["note"] = [notes.get(slide, "") for slide in cohort.slides["slide"]]
        else:
            return cohort  # known from the inventory alone; the store has its tiles, or says not
        self.failed = len(failures)
        allowed = self.failed <= settings.allow_failed_slides
        advice = "To go on without such files, set cohort.allow_failed_slides."
        self._note("Every file opens", [] if allowed else [*failures.values(), advice])
        dropped |= {slide: ("unreadable slide", why) for slide, why in failures.items()}
        return cohort.without_slides(dropped)

    def _from_tiles(self) -> None:
        settings, files = self.study.cohort, self._files()
        if files is not None:
            self.cohort, findings = assembly.from_tiles(
                files.drop(columns="id"), settings, self.study.outcome
            )
            self.findings += findings
            if files_below(self.project.path(str(settings.tiles))):
                paths = tile_paths(self.project, self.study, self.cohort.units)
                self._note(
                    "Tiles are readable squares of one size", inspection.inspect_tiles(paths)
                )

    def _split(self, cohort: Cohort) -> None:
        units, folds = cohort.units, self.study.cohort.folds
        try:
            if folds:
                patient_of = {patient.casefold(): patient for patient in units["patient"]}
                for slide, path, patient in cohort.slides.reindex(
                    columns=["slide", "path", "patient"]
                ).to_numpy():
                    patient_of |= dict.fromkeys(
                        (slide.casefold(), Path(path).name.casefold()), patient
                    )
                split = import_split(self.project.path(folds), patient_of)
                others = set(units["patient"]) - set(split.folds[TEST].train)
                reasons = dict.fromkeys(sorted(others), "not in the imported folds")
            else:
                given = set(units["patient"][units["test"]]) if "test" in units else None
                before = self.project.scorings(self.study.name).exists()
                split, reasons = draw_split(units, self.study.file.split, given, before), {}
        except CoverslipError as error:
            self._note("The patients can be split", [str(error)])
            return
        self._note("The patients can be split", [])
        self.cohort = replace(cohort, split=split).without_patients(reasons)
        self.findings += validate(count_rules(self.cohort, self.study.outcome))


def take_in(project: Project, study: Study, split: bool = True) -> Intake:
    """Run every check that can be run. Without `split`, the cohort is only to be scored."""
    intake = Intake(project, study, take_inventory(project, study.name, study.cohort))
    intake.run(split)
    return intake
