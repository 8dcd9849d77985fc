"""One table, as each program saves it."""

import gzip
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from coverslip.cohort import table_files
from coverslip.cohort.columns import ColumnParser
from coverslip.cohort.dates import day_numbers
from coverslip.cohort.settings import TableSettings
from coverslip.cohort.sources import read_sources
from coverslip.cohort.table import column, read_table
from coverslip.cohort.values import plain_numbers, present
from coverslip.core.errors import CoverslipError
from support.tables import write_xls

TABLE = pd.DataFrame({"patient": ["007", "김é"], "age": [61.0, None], "size": [0.1, 2.5]})
WRITERS = {
    "xls": lambda path: write_xls(path, S=[[*TABLE], ["007", 61, 0.1], ["김é", "", 2.5]]),
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "zsav": lambda path: pyreadstat.write_sav(TABLE, path, compress=True),
    "dta": lambda path: TABLE.astype({"size": "f4"}).to_stata(path, write_index=False, version=118),
    "parquet": lambda path: TABLE.astype({"size": "f4", "patient": "category"}).to_parquet(path),
}
ROWS = [["007", "61", "0.1"], ["김é", "", "2.5"]]


def parser_of(path):
    settings = TableSettings(table=path.name, patient="patient")
    return ColumnParser(read_sources(settings, path.parent.joinpath))


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_same_cells_plain_or_compressed(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"t.{kind}")
    (packed := tmp_path / f"t.{kind}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for each in (path, packed):
        assert read_table(each, "patient").to_numpy().tolist() == ROWS


@pytest.mark.parametrize("kind", WRITERS)
def test_half_a_file_is_refused_by_name(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"t.{kind}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CoverslipError, match=f"t.{kind} cannot be read as a table"):
        read_table(path, "patient")


@pytest.mark.parametrize("kind", ["sav", "dta", "parquet"])
def test_a_typed_table_past_a_limit_is_refused(tmp_path, monkeypatch, kind):
    WRITERS[kind](path := tmp_path / f"t.{kind}")
    monkeypatch.setattr(table_files, "MAX_ROWS", 1)
    with pytest.raises(CoverslipError, match="over 1 rows"):
        read_table(path, "patient")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["\ufeff", ""])
def test_unicode_text_needs_no_setting(tmp_path, encoding, mark):
    text = mark + "\r\n".join(map("\t".join, [TABLE.columns, *ROWS]))
    (tmp_path / "t.xls").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.xls", "patient").to_numpy().tolist() == ROWS


def test_a_web_page_named_xls_is_called_what_it_is(tmp_path):
    (tmp_path / "t.xls").write_text("<html><table><tr><td>patient</td></tr></table></html>")
    with pytest.raises(CoverslipError, match="it is HTML"):
        read_table(tmp_path / "t.xls", "patient")


SHOWN = [
    (7, "000", "007"),
    (1234, "000", "1234"),
    (7, '"P-"0000', "P-0007"),
    (12345, r"00\-000", "12-345"),
    (7, "0", "7"),
    (7.5, "00", "7.5"),
    (7, '00" years"', "7"),
    (0.6, "0%", "60%"),
    (43915, "dd/mm/yyyy", "2020-03-25 00:00:00"),
]


def test_both_kinds_of_workbook_give_numbers_as_they_are_shown(tmp_path):
    write_xls(tmp_path / "t.xls", Notes=[["none"]], Cases=[["id"], *([own[:2]] for own in SHOWN)])
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Cases")
    sheet.append(["id"])
    for row, (value, number_format, _) in enumerate(SHOWN, start=2):
        sheet.cell(row, 1, value).number_format = number_format
    book.save(tmp_path / "t.xlsx")
    for name in ("t.xls", "t.xlsx"):
        assert read_table(tmp_path / name, "id", "cases")["id"].tolist() == [s[2] for s in SHOWN]
        with pytest.raises(CoverslipError, match="Did you mean 'Cases'"):
            read_table(tmp_path / name, "id", "case")


@pytest.mark.parametrize(
    ("stored", "recalculate", "expected"),
    [("", True, None), ("0", True, None), ("0", False, "0"), ("4", True, "4")],
)
def test_a_formula_counts_only_once_worked_out(tmp_path, stored, recalculate, expected):
    book = openpyxl.Workbook()
    book.calculation.fullCalcOnLoad = recalculate
    for row in (["patient", "size", "twice"], ["a", 0, "=2*B2"]):
        book.active.append(row)
    book.save(tmp_path / "made.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "made.xlsx") as made,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as saved,
    ):
        for name in made.namelist():
            text = made.read(name).decode().replace("<v/>", "<v></v>").replace("<v />", "<v></v>")
            saved.writestr(name, text.replace("<v></v>", f"<v>{stored}</v>"))
    table = read_table(tmp_path / "t.xlsx", "patient")
    assert column(table, "size", "t").tolist() == ["0"]
    if expected:
        assert column(table, "twice", "t").tolist() == [expected]
    else:
        with pytest.raises(CoverslipError, match="rows 2: twice holds formulas with no stored"):
            column(table, "twice", "t")


def test_a_dot_is_a_missing_value():
    cells = pd.Series([".", ".a", ".5"])
    assert present(cells).tolist() == [None, None, ".5"]
    assert pd.isna(plain_numbers(cells)).tolist() == [True, True, False]


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    """The third patient's status is a code that the file declares missing."""
    spss, path = request.param == "sav", tmp_path / f"t.{request.param}"
    table = pd.DataFrame(
        {
            "patient": [1.0, 2.0, 3.0],
            "er": [1, 2, 9 if spss else "a"],
            "grade": [1, 2, 2],
            "age": [60, 99, 70],
            "surgery": [date(2020, 3, 4), None, date(1959, 12, 31)],
        }
    )
    options = {
        "variable_value_labels": {
            "er": {1: "neg", 2: "pos"} | ({9: "refused"} if spss else {}),
            "grade": {1: "0", 2: "1"},
            "age": {99: "unknown"},
        },
        "variable_format": {"patient": "N3"}
        if spss
        else {"patient": "%03.0f", "surgery": "%tdDD/NN/YY"},
    }
    if spss:
        pyreadstat.write_sav(table, path, missing_ranges={"er": [9]}, **options)
    else:
        pyreadstat.write_dta(table, path, missing_user_values={"er": ["a"]}, **options)
    return parser_of(path)


def test_labels_missing_codes_padded_ids_and_dates(labelled):
    assert labelled.patient.to_dict() == {1: "001", 2: "002", 3: "003"}
    assert labelled.text("er").tolist() == ["neg", "pos", ""]
    days = day_numbers(labelled.text("surgery"), "day-first").dropna()
    assert days.tolist() == [date(2020, 3, 4).toordinal(), date(1959, 12, 31).toordinal()]


def test_a_study_declares_labels_or_codes_and_a_label_comes_first(labelled):
    def meanings(name, *declared):
        found = labelled.coded(name, dict(zip(declared, "LH", strict=True)), (), "classes")[0]
        return found.fillna("-").tolist()

    assert meanings("er", "neg", "pos") == meanings("er", "1", "2") == ["L", "H", "-"]
    assert meanings("grade", "0", "1") == ["L", "H", "H"]
    assert meanings("grade", "1", "2") == ["-", "L", "L"]  # so the label 0 is refused as undeclared


def test_a_labelled_code_among_numbers_is_not_taken_for_one(labelled):
    assert labelled.number("age", 0, 120).isna().tolist() == [False, True, False]
    (rule,) = (rule for rule in labelled.parsed.rules if rule.title == "age holds numbers")
    assert "declare its code missing" in rule.problem
    assert rule.shown[rule.values.isna()].tolist() == ["unknown"]


def test_parquets_types_become_plain_text(tmp_path):
    columns = {
        "patient": [123456789012345.0, float("nan")],
        "dead": [True, None],
        "seen": pa.array([datetime(2020, 3, 4, 5), None], pa.timestamp("ns")),
        "slides": [["a", "b"], None],
        "site": [b"A", None],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    (row,) = read_table(tmp_path / "t.parquet", "patient").to_numpy().tolist()
    assert row[:2] + row[3:] == ["123456789012345", "true", "['a', 'b']", "A"]
    assert day_numbers(pd.Series(row[2:3]), "day-first")[0] == date(2020, 3, 4).toordinal()
    TABLE.set_index("patient").to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", "patient")["patient"].tolist() == ["007", "김é"]


@pytest.mark.parametrize(
    "name", ["t.xls", "t.sav", "t.dta", "t.parquet", "utf16.txt", "zeros.xlsx"]
)
def test_other_programs_files_match_the_csv(real_data, name):
    folder = real_data / "awkward/project/data"
    found, clean = (read_table(folder / each, "patient") for each in (name, "t.csv"))
    assert found.to_dict("list") == clean.to_dict("list")
