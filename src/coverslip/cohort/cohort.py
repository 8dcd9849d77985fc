"""A study's cohort, with the reason for each patient and file that is left out."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from coverslip.cohort.splits import Fold, Split
from coverslip.core.files import atomic, read_json, require_format, write_json
from coverslip.core.hashing import digest

FORMAT = 1


def table_digest(table: pd.DataFrame) -> str:
    """Hash every cell of a table."""
    return digest(table.to_csv(index=False, lineterminator="\n"))


@dataclass(frozen=True)
class Cohort:
    """The patients, slides and outcomes of a study.

    `units` has a row for each thing to predict: `patient`, the outcome (`label`, or `time_days`
    and `event`) and any other typed columns. `slides` has `slide`, `patient` and the content's
    `digest`. `left_out` maps each other patient to a reason, and `unused` each other file.
    `omics` has a row for each patient. Units that have a `slide` leave with it.
    """

    units: pd.DataFrame
    slides: pd.DataFrame
    left_out: dict[str, str] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    split: Split = field(default_factory=Split)
    omics: pd.DataFrame | None = None

    def with_notes(self, *notes: str) -> Cohort:
        return replace(self, notes=[*self.notes, *notes])

    def contents(self) -> list[tuple[str, str]]:
        """List the patient and the hash of each slide, bag or tile."""
        tables = [table for table in (self.slides, self.units) if "digest" in table]
        return [pair for own in tables for pair in zip(own["patient"], own["digest"], strict=True)]

    def without_patients(self, reasons: Mapping[str, str]) -> Cohort:
        """Leave out the patients in `reasons`, and record why."""
        units = self.units[~self.units["patient"].isin(reasons)]
        return replace(
            self,
            units=units.reset_index(drop=True),
            slides=self.slides[~self.slides["patient"].isin(reasons)].reset_index(drop=True),
            left_out=self.left_out | dict(reasons),
            split=self.split.among(units["patient"]),
        )

    def without_slides(
        self, reasons: Mapping[str, tuple[str, str]], need_all: bool = False
    ) -> Cohort:
        """Leave out the slides in `reasons`, each of which has a short and a full reason.

        A patient is left out on losing every slide or, with `need_all`, any slide.
        """
        gone = self.slides["slide"].isin(reasons)
        remaining = set() if need_all else set(self.slides["patient"][~gone])
        return replace(
            self,
            units=self.units[~self.units.get("slide", self.units["patient"].str[:0]).isin(reasons)],
            slides=self.slides[~gone].reset_index(drop=True),
            unused=self.unused | {slide: full for slide, (_, full) in reasons.items()},
        ).without_patients(
            {
                patient: reasons[slide][0]
                for slide, patient in self.slides.loc[gone, ["slide", "patient"]].to_numpy()
                if patient not in remaining
            }
        )

    def save(self, folder: Path) -> None:
        with atomic(folder) as scratch:
            rest = {"left_out": self.left_out, "unused": self.unused, "notes": self.notes}
            write_json(scratch / "cohort.json", {"format": FORMAT, **rest})
            write_json(scratch / "split.json", {"format": FORMAT, **asdict(self.split)})
            self.units.to_parquet(scratch / "units.parquet", index=False)
            self.slides.to_parquet(scratch / "slides.parquet", index=False)
            if self.omics is not None:  # Parquet is slow with thousands of columns
                omics = self.omics.loc[self.units["patient"]]
                patients, names = (axis.to_numpy(str) for axis in omics.axes)
                values = np.ascontiguousarray(omics)  # everything later takes whole patients
                np.savez(scratch / "omics.npz", values=values, patients=patients, names=names)

    @classmethod
    def load(cls, folder: Path) -> Cohort:
        rest, split = read_json(folder / "cohort.json"), read_json(folder / "split.json")
        require_format(max(rest.pop("format"), split["format"]), FORMAT, folder)
        folds = {name: Fold(**fold) for name, fold in split["folds"].items()}
        if (folder / "omics.npz").exists():
            with np.load(folder / "omics.npz") as stored:
                axes = (stored[axis].tolist() for axis in ("patients", "names"))
                rest["omics"] = pd.DataFrame(stored["values"], *axes)
        return cls(
            pd.read_parquet(folder / "units.parquet"),
            pd.read_parquet(folder / "slides.parquet"),
            split=Split(folds, split["description"]),
            **rest,
        )
