import json

import numpy as np
import pandas as pd
import pytest

import coverslip
from support.studies import run_survival


def test_the_primary_metric_is_the_mean_of_the_folds_and_both_inputs_help(blended):
    from lifelines.utils import concordance_index

    results = blended[0].results("s")
    table = pd.read_csv(results / "predictions.csv")
    each = {
        c: np.mean(
            [concordance_index(f["time_days"], -f[c], f["event"]) for _, f in table.groupby("fold")]
        )
        for c in ("score", "score:slides", "score:omics")
    }
    assert json.loads((results / "metrics.json").read_text())["primary"]["value"] == pytest.approx(
        each["score"], abs=1e-5
    )
    assert each["score"] > max(each["score:slides"], each["score:omics"]) > 0.6
    assert (table.filter(like="p_event_free").diff(axis=1).iloc[:, 1:] <= 0).all(axis=None)
    assert pd.read_csv(results / "explanations/omics-by-attribution.csv")["feature"][0] == "g0_rna"


@pytest.mark.parametrize(
    ("changes", "kind"), [({"omics": None}, "amil"), ({"cohort": {"features": None}}, "snn")]
)
def test_one_modality_is_a_whole_study(tmp_path, changes, kind):
    project, model = run_survival(
        tmp_path, "report", model={"network": kind, "epochs": 2}, **changes
    )
    slides = [] if kind == "snn" else project.root / "data/bags"
    table = coverslip.predict(
        model,
        slides,
        tmp_path / "out",
        table=project.root / "data/table.csv",
        allow_unfamiliar=True,
    )
    assert len(table) == 90
    assert set(table["based_on"]) == {"omics" if kind == "snn" else "slides"}
