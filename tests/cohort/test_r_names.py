import pandas as pd
import pytest

from coverslip.cohort.omics import gather_omics
from coverslip.cohort.r_names import respelt
from coverslip.cohort.settings import OmicsSettings, TableSettings
from coverslip.cohort.sources import read_sources


@pytest.mark.parametrize(
    ("ids", "known", "expected"),
    [
        (["TCGA.A1.A0SB", "X007", "X1.2"], ["TCGA-A1-A0SB", "007", "1-2"], None),
        (["A-1"], ["A.1"], None),
        (["A.1"], ["A-1", "A 1"], ["A.1"]),
        (["A.1", "A-1"], ["A-1"], ["A.1", "A-1"]),
        (["A 1", "B_1", ""], ["A-1", "B-1", "X"], ["A 1", "B_1", ""]),
    ],
)
def test_an_id_is_respelt_only_where_r_alone_explains_it(ids, known, expected):
    assert respelt(pd.Series(ids), known).tolist() == (expected or known)


@pytest.mark.parametrize(
    ("header", "join"),
    [
        ("gene,TCGA.A1.0001,X02", {"genes": "gene"}),
        ('"","TCGA.A1.0001","X02"', {"genes": ""}),
        ("TCGA.A1.0001,X02", {"genes": ""}),
        ("gene,TCGA.A1.0001.01A,X02.01A", {"genes": "gene", "patient_from_sample": "^(.+)-01A"}),
        ("g,TCGA.A1.0001.01A,X02.01A", {"genes": "g", "patient_from_sample": r"^(TC.{10}|\d+)"}),
    ],
)
def test_a_matrix_that_r_wrote_joins_its_patients(tmp_path, header, join):
    (tmp_path / "t.csv").write_text("patient\nTCGA-A1-0001\n02\n")
    (tmp_path / "rna.csv").write_text(f"{header}\nESR1,1,2\nPGR,3,4\n")
    settings = TableSettings(table="t.csv", patient="patient", join=[{"table": "rna.csv"} | join])
    sources = read_sources(settings, tmp_path.joinpath)
    omics, _ = gather_omics(sources, OmicsSettings(columns=["ESR1"]), sources[0].patients, ())
    assert omics["ESR1"].to_dict() == {"TCGA-A1-0001": 1, "02": 2}
