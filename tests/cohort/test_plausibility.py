"""Cohorts that can be read, and should not pass `check`."""

import unicodedata

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

from coverslip.cohort.columns import parse_table
from coverslip.cohort.identity import names_a_person, names_a_record
from coverslip.cohort.plausibility import follow_up_doubts, missing_codes, repeats
from coverslip.cohort.settings import CohortSettings
from coverslip.cohort.sources import TableSource
from coverslip.cohort.table import read_table
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.stats.near_duplicates import near_duplicates
from support.projects import cli, write_bag, write_bags, write_study
from support.studies import write_survival


def checked(root, table, status=1, **cohort):
    table.to_csv(root / "data/table.csv", index=False)
    write_study(root, cohort=cohort)
    return cli(root, "check", "s", status=status)


@pytest.fixture
def table(tmp_path):
    table = write_bags(tmp_path / "data")
    return table.assign(slide=table["patient"])


@pytest.mark.parametrize(
    "ids", [("007", "7"), ("P-01", "p_1"), ("José", unicodedata.normalize("NFD", "José"))]
)
def test_two_spellings_of_an_id_are_refused_unless_confirmed(tmp_path, table, ids):
    table.loc[[0, 6], "patient"] = ids
    assert "'similar_ids'" in checked(tmp_path, table, slide="slide")
    checked(tmp_path, table, 0, slide="slide", confirmed=["similar_ids"])


def test_like_ids_of_plainly_different_patients_are_only_named(tmp_path, table):
    table.loc[[0, 1], "patient"] = "007", "7"
    assert "007 and 7" in checked(tmp_path, table, 0, slide="slide")


def test_slides_taken_for_patients_are_refused_where_the_table_knows_better(tmp_path, table):
    table = table.rename(columns={"patient": "scan"}).assign(MRN=[f"M{n // 2}" for n in range(60)])
    said = checked(tmp_path, table, patient="scan", site=None)
    assert "PAT00000, PAT00001 are different patients by scan, and one by MRN" in said
    checked(tmp_path, table, 0, patient="scan")  # each pair is at two hospitals


def test_a_bag_saved_twice_under_two_patients_is_refused(tmp_path, table):
    with h5py.File(tmp_path / "data/bags/PAT00002.h5") as file:
        write_bag(tmp_path / "data/bags/PAT00040.h5", file["features"][:][::-1].astype("f2"))
    assert "PAT00002 and PAT00040 are nearly identical" in checked(tmp_path, table)


@pytest.mark.parametrize("width", [2, 4, 12, 500])
def test_independent_samples_are_seldom_near_duplicates_and_copies_always_are(width):
    rng, alarms = np.random.default_rng(width), 0
    for _ in range(40):
        samples, groups = rng.normal(size=(100, width)), np.arange(100)
        alarms += bool(near_duplicates(samples, groups))
        samples[7] = samples[3] + rng.normal(size=width) * 1e-4
        assert (3, 7) in near_duplicates(samples, groups)
        assert (3, 7) not in near_duplicates(samples, np.where(groups == 7, 3, groups))
    assert alarms <= 2


def test_bags_of_two_encoders_are_refused(tmp_path, table):
    for number, patient in enumerate(table["patient"]):
        with h5py.File(tmp_path / f"data/bags/{patient}.h5", "a") as file:
            if number != 9:
                file.attrs["extractor"] = "ctranspath" if number == 5 else f"uni-{number:08x}"
    said = checked(tmp_path, table)
    assert "PAT00005: its encoder is ctranspath, not uni." in said
    assert "PAT00009: its encoder is not recorded, not uni." in said


def test_the_outcome_is_no_clinical_column_under_any_name(tmp_path, table):
    table["ER"] = (table["status"] == "pos").astype(int)
    said = checked(tmp_path, table, clinical=["age", "Status", "ER", "patient"])
    assert "names Status, which is the outcome" in said and "names patient," in said
    assert "ER says just what the outcome does" in said
    assert "age" not in said


def test_a_joined_table_of_other_ids_is_refused(tmp_path, table):
    table.assign(patient=range(60)).to_csv(tmp_path / "data/more.csv", index=False)
    said = checked(tmp_path, table, join=[{"table": "data/more.csv"}])
    assert "data/more.csv has none of the patients" in said


def test_an_age_of_999_is_named_with_its_row(tmp_path, table):
    table.loc[4, "age"] = 999
    assert "row 6: age is 999" in checked(tmp_path, table, clinical=["age"])
    checked(tmp_path, table, 0, clinical=["age"], confirmed=["Age"])


@pytest.mark.parametrize(
    ("name", "values", "codes"),
    [
        ("age", [30, 60, 88, 99, 130, -1], [130, -1]),
        ("age_at_diagnosis", [12000, 25000, 9999], []),
        ("grade", [1, 2, 3, 99, -9], [99, -9]),
        ("gleason", [6, 7, 9], []),
        ("psa", [0.5, 4, 99, 420, 9999], [9999]),
        ("change", [-3, 0, -1, 2], []),
        ("call", [0, 1, -1], []),
    ],
)
def test_codes_for_unknown_are_told_from_values(name, values, codes):
    values = pd.Series(values, dtype=float)
    assert values[missing_codes(name, values)].tolist() == codes


@pytest.mark.parametrize(
    ("name", "unit", "median_years", "doubted"),
    [
        ("time", "years", 21, True),
        ("time", "days", 21 / 365, True),
        ("OS_MONTHS", "years", 5, True),
        ("survivalMonths", "months", 1.75, False),
        ("days_in_5_year_study", "days", 3, False),
        ("time", "months", 4 / 12, True),
        ("time", "years", 11, False),
    ],
)
def test_follow_up_in_another_unit_is_doubted(name, unit, median_years, doubted):
    days = pd.Series(np.linspace(0, 2, 51) * median_years * 365)
    assert bool(follow_up_doubts(name, unit, days, (1, 5))) == doubted


def test_check_stops_at_a_doubtful_unit(tmp_path):
    study = write_survival(tmp_path)
    table = pd.read_csv(tmp_path / "data/table.csv")
    table.assign(time=table["days"] // 40).to_csv(tmp_path / "data/table.csv", index=False)
    write_study(tmp_path, study, outcome={"time": "time", "unit": "years"})
    assert "median follow-up of" in cli(tmp_path, "check", "s", status=1)


def test_a_percentage_means_the_same_however_excel_holds_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "tps"])
    for number, (value, form) in enumerate([(0.6, "0%"), (0.07, "0.0%"), (60, '0"%"'), (5, "0")]):
        book.active.append([f"p{number}", value])
        book.active.cell(number + 2, 2).number_format = form
    book.save(tmp_path / "t.xlsx")

    def parsed(table):
        cohort, outcome = CohortSettings(table="t", patient="id"), ScoreOutcome(column="tps")
        return parse_table([TableSource(table, "t", "id")], cohort, outcome.read, outcome.required)

    table = read_table(tmp_path / "t.xlsx", "id")
    assert parsed(table).rows["reference"].tolist() == [60, 7, 60, 5]
    assert not parsed(table).doubts
    assert parsed(table.assign(tps=["0.6", "0.07", "1", "<1%"])).doubts


def test_a_clinical_percentage_is_refused_since_its_scale_is_unclear(tmp_path, table):
    table["ki67"] = [f"{number}%" for number in range(60)]
    assert "ki67 is '0%'" in checked(tmp_path, table, clinical=["ki67"])


def test_a_column_repeats_the_time_only_if_it_follows_it():
    time = pd.Series(np.arange(1.0, 61) * 30)
    last_contact = (time / 30).where(time.index % 3 > 0, 5)
    assert repeats(last_contact, time) and repeats(time**2, time)
    assert not repeats(pd.Series(np.random.default_rng(0).permutation(60)), time)


def test_which_names_are_a_patients():
    people = ["patient_id", "PatientID", "bcr_patient_barcode", "MRN", "Subject no.", "환자번호"]
    records = ["record_id", "Case no", "cases.submitter_id", "case_id"]
    others = ["slide_id", "id", "patient_age", "case_slide_id", "Unnamed: 0", "study_id", "row"]
    assert list(filter(names_a_person, people + records + others)) == people
    assert [n for n in people + records + others if names_a_record(n)] == records
