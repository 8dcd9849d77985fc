"""Made-up held-out predictions, and stand-ins for the models that gave them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import expit

from coverslip.cohort.ranges import group_of
from coverslip.methods.nodal_burden.method import NodalBurden
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.pdl1_tps.method import Pdl1Tps
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.slide_label.method import SlideLabel
from coverslip.tasks.classification.columns import class_columns
from coverslip.tasks.classification.outcome import ClassOutcome

CLASSES = ("neg", "pos")


def stand_in_model(method, outcome):
    """What the gate and the summary ask of a model that has no test set."""
    return SimpleNamespace(
        method=method,
        unit=method.unit,
        outcome=outcome,
        task=outcome.task(),
        test_set=set(),
        reported=lambda table: table,
        name="s/1",
        hash="",
    )


CLASSIFIER = stand_in_model(SlideLabel(), ClassOutcome(classes=CLASSES))
SCORER = stand_in_model(Pdl1Tps(), ScoreOutcome(column="tps"))
STAGER = stand_in_model(NodalBurden(), NodalOutcome(column="nodes"))


def hospital_predictions(signal, seed=0, patients=300, prevalence=(0.2, 0.7)):
    rng = np.random.default_rng(seed)
    site = np.arange(patients) % len(prevalence)
    truth = rng.random(patients) < np.array(prevalence)[site]
    chance = expit(3 * site - 2 + signal * truth + rng.normal(size=patients))
    table = pd.DataFrame(class_columns(np.column_stack([1 - chance, chance]), CLASSES))
    return table.assign(
        patient=range(patients), site=site.astype(str), fold="0", label=np.array(CLASSES)[1 * truth]
    )


def tps_predictions(answered):
    reference = np.resize([0.0, 20, 80], 200)
    table = pd.DataFrame(
        {"patient": range(200), "fold": "0", "reference": reference, "content": ""}
    )
    table["reference_group"] = [group_of(value, (1, 50)) for value in reference]
    return table.assign(score=table["reference"].where(table.index < answered))


def values_of(task, table):
    return {k: metric(np.ones((1, len(table))))[0] for k, metric in task.metrics(table).items()}


def target_predictions(signals, patients=200):
    """Held-out rows of a target for each of `signals`, each lacking a tenth of its labels."""
    rng = np.random.default_rng(0)
    columns = {"patient": np.arange(patients), "fold": np.arange(patients) % 2, "score": 0.5}
    for name, signal in signals.items():
        truth = rng.random(patients) < 0.3
        columns[f"label_{name}"] = np.where(rng.random(patients) < 0.1, np.nan, truth)
        columns[f"p_{name}"] = expit(signal * truth + rng.normal(size=patients) - 1)
    return pd.DataFrame(columns)
