import csv
import unicodedata
import zipfile
from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coverslip.cohort import table_files
from coverslip.cohort.assembly import match_rows
from coverslip.cohort.columns import parse_table
from coverslip.cohort.dates import day_numbers, order_of
from coverslip.cohort.omics import gather_omics
from coverslip.cohort.settings import CohortSettings, OmicsSettings, TableSettings
from coverslip.cohort.sources import TableSource, read_sources
from coverslip.cohort.table import column, read_table
from coverslip.core.errors import CoverslipError
from coverslip.core.spreadsheet import write_csv
from coverslip.tasks.survival.outcome import SurvivalOutcome

CELL = st.text("ab7é김田 ,;|\"'=<>./", max_size=6).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([[], [["A title"], []], [["#id", "note"]]]),
)
def test_any_cells_come_back_however_they_were_saved(
    tmp_path_factory, rows, separator, encoding, above
):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        header = [" Patient", "value"]
        csv.writer(file, delimiter=separator).writerows([*above, header, *rows, ["# end"], header])
    assert read_table(path, "patient").to_numpy().tolist() == list(map(list, rows))


def test_what_coverslip_writes_joins_back(tmp_path):
    ids = ["=1+1", "-x", "@a", "../x", "<b>", "a;b"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"patient": ids, "score": -1.0}))
    assert "\n'=1+1" in (tmp_path / "t.csv").read_text()
    assert read_table(tmp_path / "t.csv", "patient")["patient"].tolist() == ids


@given(
    st.dates(date(1980, 1, 1), date(2060, 1, 1)),
    st.sampled_from(
        [
            ("%d/%m/%Y", "day-first"),
            ("%d.%m.%y", "day-first"),
            ("%m/%d/%Y 00:00", "month-first"),
            ("%Y-%m-%d 00:00:00", "day-first"),
            ("%Y%m%d", "day-first"),
            ("%d %b %Y", "month-first"),
            ("%B %d, %Y", "day-first"),
            ("%Y年%m月%d日", "day-first"),
            ("%Y. %m. %d.", "day-first"),
        ]
    ),
)
def test_a_date_is_read_in_any_spelling(day, spelling):
    assert day_numbers(pd.Series([day.strftime(spelling[0])]), spelling[1])[0] == day.toordinal()


def test_a_date_is_never_guessed():
    cells = pd.Series(["March 2020", "2020", "43831", "03/25/2020", "31/02/2020", "soon", ""])
    assert day_numbers(cells, "day-first").isna().all()
    assert order_of(pd.Series(["01/02/2020", "25/02/2020"]), "a") == "day-first"
    for dates, cause in (["01/02/2020"], "either way"), (["13/1/20", "1/13/20"], "mix both"):
        with pytest.raises(CoverslipError, match=rf"{cause}.*outcome\.dates"):
            order_of(pd.Series(dates), "a")


def test_survival_from_dates_with_a_column_for_the_censored():
    rows = [["a", "1.2.2020", "25.2.2020", "", "yes"], ["b", "1.2.2020", "", "2020-02-11", "no"]]
    table = pd.DataFrame(rows, columns=["id", "start", "died", "seen", "dead"])
    event = {"column": "dead", "happened": ["yes"], "censored": ["no"]}
    outcome = SurvivalOutcome(start="start", time="died", censored_time="seen", event=event)
    parsed = parse_table(
        [TableSource(table, "t", "id")],
        CohortSettings(table="t", patient="id"),
        outcome.read,
        outcome.required,
    )
    assert parsed.rows["time_days"].tolist() == [24, 10]


def test_a_file_named_on_a_mac_finds_its_row():
    ids = pd.Series([unicodedata.normalize("NFD", name) for name in ("José", "김민", "a.ome")])
    rows = pd.DataFrame({"patient": ["1", "2", "3"], "slide": ["김민.svs", "JOSÉ", "a"]})
    assert match_rows(rows, ids, None).tolist() == [1, 0, 2]


def test_a_zipped_workbook_is_read_and_an_archive_past_the_limit_is_not(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in ("Notes", "Cases"):
            pd.DataFrame({"patient": [name] * 2000}).to_excel(book, sheet_name=name, index=False)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.write(tmp_path / "t.xlsx", "t.xlsx")
        archive.writestr("__MACOSX/._t.xlsx", "")
    assert set(read_table(tmp_path / "t.zip", "patient", "cases")["patient"]) == {"Cases"}
    monkeypatch.setattr(table_files, "MAX_BYTES", 2 * (tmp_path / "t.xlsx").stat().st_size)
    with pytest.raises(CoverslipError, match="once unpacked"):
        read_table(tmp_path / "t.xlsx", "patient")


BIOTAB = "tcga/clinical/nationwidechildrens.org_clinical_patient_{}.txt"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("tables/cbioportal_lihc_data_clinical_patient.txt", "PATIENT_ID"),
        ("tables/gdc_STAD_clinical.tsv", "case_submitter_id"),
        ("tcga/clinical/TCGA-CDR-SupplementalTableS1.xlsx", "bcr_patient_barcode"),
        ("tcga/clinical/tcga_brca_complete.csv", "patient"),
        ("tcga/clinical/PRAD_clinicalMatrix", "_PATIENT"),
        *((BIOTAB.format(cancer), "bcr_patient_barcode") for cancer in ("brca", "stad", "prad")),
    ],
)
def test_real_downloads_give_every_patient_and_nobody_else(real_data, name, key):
    path = real_data / name
    if path.suffix == ".xlsx":
        theirs = pd.read_excel(path)[key]
    else:
        theirs = pd.Series([path.read_text()]).str.findall(r"TCGA-\w\w-\w{4}").explode()
    assert set(column(read_table(path, key), key, path)) - {""} == set(theirs)


def test_real_proteins_in_rows_join_their_patients(real_data):
    name = "tables/cbioportal_brca_data_rppa.txt"
    join = {
        "table": name,
        "genes": "Composite.Element.REF",
        "patient_from_sample": "^(.{12})-01",
        "suffix": "_rppa",
    }
    settings = TableSettings(
        table=BIOTAB.format("brca"), patient="bcr_patient_barcode", join=[join]
    )
    sources = read_sources(settings, real_data.joinpath)
    omics, problems = gather_omics(
        sources, OmicsSettings(columns=["*_rppa"]), sources[0].patients, ()
    )
    theirs = pd.read_csv(real_data / name, sep="\t", index_col=0)
    assert (problems, omics.shape[1]) == ([], len(theirs))
    assert omics.loc["TCGA-EW-A2FR"].tolist() == pytest.approx(
        theirs["TCGA-EW-A2FR-01"].tolist(), nan_ok=True
    )
