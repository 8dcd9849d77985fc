import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from coverslip.cohort.settings import SplitSettings
from coverslip.cohort.splits import draw_split


def cohort(patients, seed=0, rows_each=1):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"patient": [f"p{i}" for i in range(patients)]})
    table = table.assign(
        label=rng.choice(["a", "b"], patients, p=[0.7, 0.3]),
        site=rng.choice(list("UVWXYZ"), patients),
    )
    return table.loc[table.index.repeat(rows_each)].reset_index(drop=True)


@given(st.integers(40, 150), st.integers(2, 5), st.integers(1, 3), st.integers(0, 99))
def test_each_patient_is_held_out_once_and_never_trained_on_there(patients, folds, rows_each, seed):
    units = cohort(patients, seed, rows_each)
    split = draw_split(units, SplitSettings(folds=folds, test_fraction=0.2, seed=seed))
    assert sorted(p for fold in split.folds.values() for p in fold.held_out) == sorted(
        set(units["patient"])
    )
    for fold in split.folds.values():
        assert not set(fold.train) & {*fold.held_out, *split.test_set}


def test_folds_are_stratified_and_do_not_depend_on_row_order():
    units = cohort(200)
    split = draw_split(units, SplitSettings())
    rare = [
        (units.set_index("patient")["label"][f.held_out] == "b").sum()
        for f in list(split.folds.values())[:5]
    ]
    assert max(rare) - min(rare) <= 1
    assert draw_split(units.sample(frac=1, random_state=1), SplitSettings()) == split


def test_the_test_set_keeps_its_patients_as_the_cohort_grows_and_its_labels_change():
    before = draw_split(cohort(400), SplitSettings()).test_set
    after = draw_split(cohort(900, seed=5), SplitSettings(seed=3, folds=3)).test_set
    assert 60 < len(before) < 100
    assert set(before) == {p for p in after if int(p[1:]) < 400}
    assert not draw_split(cohort(150), SplitSettings()).test_set
    shrunk = draw_split(cohort(150), SplitSettings(), sealed_before=True).test_set
    assert set(shrunk) == {p for p in before if int(p[1:]) < 150}


def test_hospitals_stay_whole():
    units = cohort(200)
    split = draw_split(units, SplitSettings(by="site", folds=3, test_sites=["z"]))
    site = units.set_index("patient")["site"]
    assert set(site[split.test_set]) == {"Z"}
    assert all(not set(site[f.train]) & set(site[f.held_out]) for f in split.folds.values())
