import shutil

import numpy as np
import pandas as pd
import pytest

from coverslip.demo.pyramid import write_pyramid
from coverslip.pipeline.data.validation import validate_cohort
from support import projects, studies
from support.projects import cli, write_bag, write_bags, write_study
from support.slides import glass, write_scene, write_tiff
from support.studies import write_survival


def test_check_lists_every_problem_at_once(tmp_path):
    table, bags = write_bags(tmp_path / "data"), tmp_path / "data/bags"
    table.loc[3, "status"], table.loc[9, "patient"] = "equivocal", ""
    table.to_csv(tmp_path / "data/table.csv", index=False)
    shutil.copy(bags / "PAT00000.h5", bags / "PAT00001.h5")
    write_bag(bags / "PAT00004.h5", np.ones((3, 99)))
    write_bag(bags / "PAT00005.h5", np.full((3, 12), np.nan))
    write_bag(bags / "more/PAT00006.h5", np.ones((3, 12)))
    (bags / "PAT00007.h5").write_text("half a download")
    write_study(tmp_path)
    output = cli(tmp_path, "check", "s", status=1)
    for problem in (
        "row 5: status is 'equivocal'",
        "row 11: no patient id",
        "PAT00000 and PAT00001 have the same content",
        "PAT00004: 99 features wide, not 12",
        "PAT00005.h5: some features are not finite",
        "more/PAT00006.h5",
        "PAT00007.h5: not a readable",
    ):
        assert problem in output
    assert "equivocal" in (tmp_path / ".coverslip/checks/s.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cohort": {"site": "sight"}}, "Did you mean 'site'"),
        ({"cohort": {"features": "data/elsewhere"}}, "holds no usable files"),
        ({"cohort": {"table": "data/none.csv"}}, "none.csv cannot be read"),
        ({"cohort": {"patient_from_slide": "^(PAT)"}}, "No file matches the table"),
        ({"outcome": {"classes": ["neg", "pos", "rare"]}}, "0 patients of class 'rare'"),
        (
            {"split": {"by": "site", "folds": 5, "test_fraction": 0}},
            "3 values of site cannot fill 5",
        ),
    ],
)
def test_a_study_that_does_not_fit_its_data(tmp_path, change, message):
    write_bags(tmp_path / "data")
    write_study(tmp_path, **change)
    assert message in cli(tmp_path, "check", "s", status=1)


def test_everyone_is_accounted_for_from_the_table_to_the_report(tmp_path, tiny_weights):
    table, slides = write_bags(tmp_path / "data", 44), tmp_path / "data/slides"
    table.loc[0, "status"], table.loc[1, "status"], table.loc[5, "mpp"] = "<unclear>", "", 2
    table.to_csv(tmp_path / "data/table.csv", index=False)
    for number in (0, 1, *range(6, 45)):
        write_scene(slides / f"PAT{number:05d}.tiff", number, mpp=4.0)
    write_pyramid(slides / "PAT00003.tiff", glass(300, 300), 2.0)
    write_tiff(slides / "PAT00004.tiff", glass(300, 301))
    write_tiff(slides / "PAT00005.tiff", np.full((300, 300, 3), (200, 99, 200), "u1"))
    cohort = {"features": None, "slides": "data/slides", "mpp_column": "mpp"}
    changes = {
        "outcome": {"exclude": ["<unclear>"]},
        "split": {"test_fraction": 0},
        "tiling": {"mpp": 4, "tile_px": 32},
        "encoder": {"name": str(tiny_weights), "input_px": 32},
    }
    write_study(tmp_path, cohort=cohort, **changes)
    assert "PAT00004.tiff: it records no pixel size" in cli(tmp_path, "check", "s", status=1)
    projects.run_stages(
        write_study(tmp_path, cohort=cohort | {"allow_failed_slides": 1}, **changes), "report"
    )
    report = (tmp_path / "results/s/report.html").read_text()
    reasons = [
        "status is &#39;&lt;unclear&gt;&#39;",
        "no outcome recorded",
        "no slide",
        "no tissue",
        "unreadable slide",
    ]
    for number, reason in enumerate(reasons):
        assert f"<b>{reason}:</b> PAT{number:05d}</p>" in report
    assert "<b>not in the table:</b> PAT00044" in report
    assert "<b>PAT00005:</b> pixel size stated as 2" in report
    assert len((tmp_path / "results/s/predictions.csv").read_text().splitlines()) == 1 + 39


def test_a_fault_in_the_row_of_a_patient_with_no_file_stops_nothing(tmp_path):
    table = write_bags(tmp_path / "data")
    table.loc[7, "status"] = "unheard of"
    table.to_csv(tmp_path / "data/table.csv", index=False)
    write_study(tmp_path)
    assert "row 9: status is 'unheard of'" in cli(tmp_path, "check", "s", status=1)
    (tmp_path / "data/bags/PAT00007.h5").unlink()
    assert "Left out, no slide: 1" in cli(tmp_path, "check", "s")


def test_the_breast_biotab_as_it_is(real_data, tmp_path):
    cohort = {
        "table": str(real_data / "tcga/clinical/nationwidechildrens.org_clinical_patient_brca.txt"),
        "patient": "bcr_patient_barcode",
        "site": "tissue_source_site",
        "features": str(real_data / "tcga/features/brca"),
        "patient_from_slide": "^(TCGA-..-....)",
    }
    outcome = {
        "column": "er_status_by_ihc",
        "classes": ["Negative", "Positive"],
        "exclude": ["Indeterminate"],
    }
    project = write_study(tmp_path, cohort=cohort, outcome=outcome)
    assert len(validate_cohort(project, project.study("s")).require().units) == 943


def test_a_patient_whose_slide_has_no_file_is_left_out_of_a_study(tmp_path, tiny_weights):
    project = studies.nodal_burden(tmp_path, tiny_weights)
    table = pd.read_csv(tmp_path / "data/table.csv").assign(slide=lambda t: t["patient"])
    pd.concat([table, table[:1].assign(slide="lost")]).to_csv(
        tmp_path / "data/table.csv", index=False
    )
    projects.write_study(tmp_path, project.study("s").resolved(), cohort={"slide": "slide"})
    assert "Left out, a listed slide has no file: 1" in projects.cli(tmp_path, "check", "s")


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("dead", 2, "row 2: dead is '2', which is not declared"),
        ("days", -5, "row 2: days is -5"),
        ("g3_rna", "high", "row 2: g3_rna is 'high'"),
    ],
)
def test_check_names_a_bad_cell(tmp_path, column, value, words):
    projects.write_study(tmp_path, write_survival(tmp_path, 30))
    table = pd.read_csv(tmp_path / "data/table.csv").astype(object)
    table.loc[0, column] = value
    table.to_csv(tmp_path / "data/table.csv", index=False)
    assert words in projects.cli(tmp_path, "check", "s", status=1)


def test_check_refuses_a_fold_without_events_and_omics_that_hold_the_outcome(tmp_path):
    study = write_survival(tmp_path, 40) | {"split": None}
    table = pd.read_csv(tmp_path / "data/table.csv")
    (tmp_path / "folds").mkdir()
    sides = {
        side: table["patient"][table["dead"] == dead].reset_index(drop=True)
        for side, dead in (("train", 1), ("val", 0))
    }
    pd.DataFrame(sides).to_csv(tmp_path / "folds/splits_0.csv")
    projects.write_study(tmp_path, study, cohort={"folds": "folds"}, omics={"columns": ["*"]})
    said = projects.cli(tmp_path, "check", "s", status=1)
    assert "the held-out set of fold 0 has 0 patients with an event" in said
    assert "takes in the outcome (days, dead)" in said
