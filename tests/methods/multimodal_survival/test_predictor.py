import json

import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.mlops.pyfunc import SlideModel
from coverslip.pipeline.data.loading import load_data
from support.studies import run_survival


def test_columns_match_by_name_and_a_missing_input_is_stated(blended, tmp_path):
    project, model = blended
    table = pd.read_csv(project.root / "data/table.csv")[:4]
    bags = sorted(project.root.glob("data/bags/*"))[:3]
    table.loc[1, table.columns.str.endswith("_rna")], table.loc[2, "g7_rna"] = np.nan, np.nan
    table[table.columns[::-1]].to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    coverslip.predict(
        model, bags, tmp_path / "out", table=tmp_path / "new.csv", allow_unfamiliar=True
    )
    rows = pd.read_csv(tmp_path / "out/patients.csv")
    (case,) = load_data(project, project.study("s"))[1].of(table["patient"][:1]).cases()
    in_cohort = model.predictor().predict(case).row
    assert rows["score"][0] == pytest.approx(in_cohort["score"], abs=1e-5)
    assert rows["based_on"].tolist() == [
        "slides and omics and clinical",
        "slides and clinical",
        "slides and omics and clinical",
        "omics and clinical",
    ]
    assert "no omics" in rows["reason"][1]
    assert "7 of 8 omics values" in rows["reason"][2]
    facts = json.dumps(
        {
            ("clinical:" * (k == "age")) + k: v
            for k, v in table.iloc[0].drop("patient").astype(float).items()
        }
    )
    served = SlideModel(model).predict(
        pd.DataFrame({"slide": [str(bags[0])] * 2, "facts": [facts, "[1"]})
    )
    assert served["score"][0] == pytest.approx(rows["score"][0], abs=1e-5)
    assert served["status"][1] == "failed"


def test_the_fusion_network_alone_declines_a_patient_without_omics(tmp_path):
    project, model = run_survival(tmp_path, model={"cox": False, "network": "concat", "epochs": 1})
    (row,) = coverslip.predict(
        model, project.root / "data/bags/PAT00000.h5", tmp_path / "out"
    ).itertuples()
    assert (row.status, row.reason.split(";")[0]) == ("not evaluable", "the model needs omics too")
