import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from coverslip.tasks.estimates import gain_over_baseline, primary_estimate, within_hospitals
from support.predictions import CLASSIFIER, hospital_predictions
from support.projects import model_of


def test_the_result_within_hospitals_is_a_weighted_mean_of_each_ones():
    table = hospital_predictions(1, prevalence=(0.2, 0.5, 1))
    each = [
        (roc_auc_score(rows["label"], rows["score"]), rows["label"].value_counts().min())
        for site, rows in table.groupby("site")
        if site != "2"
    ]
    values, weights = zip(*each, strict=True)
    found = within_hospitals(CLASSIFIER.task, table)
    assert found.value == pytest.approx(np.average(values, weights=weights))


def test_a_baseline_below_chance_gives_no_extra_gain(project):
    task = model_of(project).task
    table = pd.read_parquet(project.work("s") / "held_out.parquet")
    backwards = pd.DataFrame({"p_pos": table["p_neg"], "p_neg": table["p_pos"]})
    own = primary_estimate(task, table).value
    assert gain_over_baseline(task, table, backwards).value == pytest.approx(own - 0.5)
