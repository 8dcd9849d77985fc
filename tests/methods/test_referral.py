import numpy as np
import pandas as pd
import pytest
from PIL import Image

import coverslip
from coverslip.contract.parts import Part
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.mlops.gate import statistical_checks
from coverslip.mlops.gate.policy import Policy
from support import projects


def decisions(probabilities, patients=2000, **settings):
    rng = np.random.default_rng(0)
    later = rng.random(patients)
    positive = rng.random(patients) < later
    part = Part({}, {"validation": [later[~positive].tolist(), later[positive].tolist()]})
    columns = DecisionRule(part, ["neg", "pos"], ReferralSettings(**settings)).columns(
        np.column_stack([1 - np.array(probabilities), probabilities])
    )
    return columns["decision"].tolist()


def test_the_sure_are_called_and_the_rest_referred():
    assert decisions([0.02, 0.3, 0.7, 0.98]) == ["neg", "refer", "refer", "pos"]
    assert decisions([0.02, 0.7, 0.98], rule="paper") == ["refer", "refer", "pos"]


def test_too_few_validation_patients_to_vouch_for_a_call_refer_everyone():
    assert decisions([0.0, 1.0], patients=20) == ["refer", "refer"]


def test_the_gate_can_require_precision_and_coverage(trained):
    work = trained("receptor-status").work("s")
    model, table = coverslip.Model(work / "model"), pd.read_parquet(work / "held_out.parquet")
    table["decision"] = np.where(table["score"] > table["score"].median(), "pos", "refer")

    def refused(**floors):
        return [
            c.name
            for c in statistical_checks.floors(model, table, Policy(floors=floors))
            if c.refuses
        ]

    assert refused(positive_precision=0.3, positive_coverage=0.05) == []
    assert refused(positive_precision=0.99, positive_coverage=0.9) == [
        "PPV (right calls of class pos) floor",
        "Share called pos floor",
    ]


def test_a_slide_scores_as_in_the_study(trained, tmp_path):
    project = trained("receptor-status")
    row = pd.read_csv(project.results("s") / "predictions.csv").iloc[0]
    slide = project.root / f"data/slides/{row['patient']}.tiff"
    table = coverslip.predict(
        coverslip.Model(project.work("s") / "model"), slide, tmp_path / "out", allow_unfamiliar=True
    )
    assert table["score"][0] == pytest.approx(row["score"], abs=1e-6)


def test_a_region_is_explained_if_it_lies_within_the_slide(trained, tmp_path):
    project = trained("receptor-status")
    patient = pd.read_csv(project.results("s") / "predictions.csv")["patient"][0]
    slide = project.root / f"data/slides/{patient}.tiff"
    command = [
        "explain",
        "s",
        slide,
        "--version",
        1,
        "--out",
        tmp_path / "region",
        "--region",
        10,
        20,
    ]
    projects.cli(project.root, *command, 60, 30)
    assert Image.open(next((tmp_path / "region").glob("*.png"))).size == (3 * (64 + 8), 32)
    assert "within the slide's 160 by 128" in projects.cli(
        project.root, *command, 600, 30, status=1
    )
