import gzip
import zipfile

import pandas as pd
import pytest

from coverslip.cohort.table import column, read_table
from coverslip.core.errors import CoverslipError

CLEAN = "patient,status\n007,pos\nNA,neg\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "Total,2\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Cohort, final; 2026\n\n Patient , STATUS \n\n 007 , pos\n,\nNA,neg",
        "#Identifier\tState\npatient\tstatus\npatient\tother_name\nCDE_ID:1\tCDE_ID:2\n007\tpos\nNA\tneg\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    table = read_table(tmp_path / "t.csv", "patient")
    assert table.to_numpy().tolist() == [["007", "pos"], ["NA", "neg"]]
    assert column(table, "status", "t").tolist() == ["pos", "neg"]


def test_archives_and_workbooks(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    (tmp_path / "t [1].csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pd.DataFrame({"patient": ["007", "NA"], "status": ["pos", "neg"]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    for name in ("t.csv.zip", "t [1].csv.gz", "t.xlsx"):
        assert read_table(tmp_path / name, "patient")["patient"].to_dict() == {2: "007", 3: "NA"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"patiant,status\n1,pos\n", "Did you mean 'patiant'"),
        (b"patient,status\n1,pos,extra\n", "row 2: 3 cells under 2"),
        (b"patient,status\n1,caf\xe9\n", "cohort.encoding"),
        (b'patient,note\n1,"5 mm\n2,b\n3,c\n', "row 2: a quote"),
    ],
)
def test_what_cannot_be_read_safely_is_named(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(CoverslipError, match=message):
        read_table(tmp_path / "t.csv", "patient")


def test_a_workbooks_error_cell_is_empty_and_a_repeated_column_must_agree(tmp_path):
    rows = [["patient", "a", "a", "b", "b"], ["p", "#N/A", "#N/A", 1, 2], ["q", 3, 3, 4, 4]]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", index=False, header=False)
    table = read_table(tmp_path / "t.xlsx", "patient")
    assert column(table, "a", "t").tolist() == ["", "3"]
    with pytest.raises(CoverslipError, match="2 columns called 'b', which differ"):
        column(table, "b", "t")


def test_a_copy_that_stopped_early_and_left_zeros_is_refused(tmp_path):
    (path := tmp_path / "t::1.csv").write_text(CLEAN[:-4] + "\0" * 50)
    with pytest.raises(CoverslipError, match="ends in zero bytes"):
        read_table(path, "patient")
