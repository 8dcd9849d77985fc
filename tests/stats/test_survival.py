import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from coverslip.stats import survival
from coverslip.stats.ridge_cox import RiskSets, ridge_cox
from coverslip.stats.survival import c_index
from coverslip.tasks.survival.marker_analysis import Marker, hazard_ratios


def cohort(seed, size=150, width=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, width))
    time, end = rng.exponential(np.exp(-x[:, 0])), rng.exponential(2, size)
    return np.minimum(time, end), time < end, x


def plain(metric, size):
    return metric(np.ones((1, size)))[0]


@given(st.integers(0, 10**6))
def test_the_weighted_c_index_is_that_of_repeated_patients(seed):
    time, event, x = cohort(seed, 40)
    time = time.round(1)
    risk = x[:, 0].round()
    counts = np.random.default_rng(seed).integers(0, 3, 40)
    expected = concordance_index(*(np.repeat(values, counts) for values in (time, -risk, event)))
    assert survival.c_index(time, event, risk)(counts[None])[0] == pytest.approx(expected)


def test_censoring_weights_recover_what_full_follow_up_shows():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=30_000)
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(1.5, len(risk))
    seen, event = np.minimum(time, end), time < end
    case, weight = survival.ipcw_labels(seen, event, 1)
    assert not weight[~event & (seen < 1)].any()
    assert plain(survival.dynamic_auc(case, weight, risk), len(risk)) == pytest.approx(
        roc_auc_score(time <= 1, risk), abs=0.005
    )
    probabilities = np.exp(-np.exp(risk)[:, None] * [1, 2])
    first, second = (brier_score_loss(time > h, probabilities[:, h - 1]) for h in (1, 2))
    found = plain(survival.integrated_brier(seen, event, [1, 2], probabilities), len(risk))
    assert found == pytest.approx((first + second / 2) / 2, abs=0.003)


def test_curves_tests_and_hazard_ratios_equal_statsmodels():
    time, event, x = cohort(1)
    groups, theirs = x[:, 0] > 0, SurvfuncRight(time, event)
    assert survival.kaplan_meier(time, event).predict(
        theirs.surv_times
    ).to_numpy() == pytest.approx(theirs.surv_prob)
    assert survival.log_rank(time, event, groups) == pytest.approx(
        survdiff(time, event, groups)[1], rel=1e-3
    )
    fit = survival.cox(time, event, pd.DataFrame(x).add_prefix("x"))
    other = PHReg(time, x, event).fit()
    assert fit.terms["ratio"].to_numpy() == pytest.approx(np.exp(other.params), rel=1e-3)
    assert fit.terms[["low", "high"]].to_numpy() == pytest.approx(
        np.exp(other.conf_int()), rel=1e-3
    )


@pytest.mark.parametrize("seed", [2, 3, 6])
def test_a_fit_that_overshoots_at_the_usual_step_still_equals_statsmodels(seed):
    """With a rare, strong covariate, lifelines' default raises (2, 3) or stops short (6)."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"high": rng.integers(2, size=200), "rare": np.arange(200) < 3}).astype(float)
    x["psa"] = rng.lognormal(0, 2, 200)
    time, event = rng.exponential(np.exp(-0.7 * x["high"] - 4 * x["rare"])), rng.random(200) < 0.7
    theirs = PHReg(time, x, event).fit(method="bfgs", maxiter=1000).params
    found = survival.cox(time, event, x).terms["ratio"].to_numpy()
    assert found == pytest.approx(np.exp(theirs), rel=1e-3)


def test_a_hazard_ratio_that_cannot_be_had_comes_with_the_reason():
    time, event, x = cohort(1)
    table = pd.DataFrame({"time_days": time, "event": event, "clinical:a": x[:, 1]})
    table["clinical:b"], values = 2 * table["clinical:a"], pd.Series(x[:, 0])
    found = hazard_ratios(table, Marker("m", values, values > 0, ""), None).set_index("model")
    assert found["ratio"].isna().tolist() == found["why there is none"].notna().tolist()
    assert "does not converge" in found["why there is none"]["Adjusted"]


def test_hazards_that_cross_are_noticed():
    rng, group = np.random.default_rng(0), np.arange(400) % 2
    time = rng.weibull(np.where(group, 0.6, 2.5))
    assert survival.cox(time, time > 0, pd.DataFrame({"g": group})).terms["hazards_p"]["g"] < 0.001


@pytest.mark.parametrize("width", [3, 60])
def test_ridge_cox_equals_lifelines(width):
    time, event, x = cohort(2, 50, width)
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)  # lifelines penalises standardised weights
    table = pd.DataFrame(x).add_prefix("x").assign(t=time, e=event)
    theirs, risks = CoxPHFitter(penalizer=0.5).fit(table, "t", "e"), RiskSets(time, event)
    (weights,) = ridge_cox(x, risks, [0.5])
    assert weights == pytest.approx(theirs.params_.to_numpy(), abs=1e-3)
    baseline = theirs.baseline_cumulative_hazard_.iloc[:, 0]
    assert risks.cumulative_hazard(x @ weights, baseline.index.to_numpy()) == pytest.approx(
        baseline.to_numpy(), rel=0.01
    )
    assert np.isnan(risks.cumulative_hazard(x @ weights, np.array([time.max() + 1]))).all()


def test_follow_up_capped_at_the_horizon_leaves_negatives():
    time, event = np.array([1, 2, 1826 / 365.25, 1826 / 365.25]), np.array([1, 0, 0, 0], bool)
    assert survival.ipcw_labels(time, event, 5)[1] == pytest.approx([1, 0, 1.5, 1.5])


def concordance(time, event, risk):
    return c_index(time, event, risk)(np.ones((1, len(time))))[0]


def test_the_c_index_has_the_right_sign_and_ties():
    time, all_events = np.array([1, 2, 3]), np.ones(3, bool)
    assert concordance(time, all_events, np.array([3, 2, 1])) == 1
    assert concordance(time, all_events, np.ones(3)) == 0.5
    assert np.isnan(concordance(time, ~all_events, np.array([3, 2, 1])))


@given(st.integers(0, 999))
def test_the_c_index_counts_pairs(seed):
    rng = np.random.default_rng(seed)
    time, event, risk = rng.random(25), rng.random(25) < 0.7, rng.integers(5, size=25)
    pairs = [
        np.sign(risk[i] - risk[j])
        for i in range(25)
        for j in range(25)
        if event[i] and time[i] < time[j]
    ]
    assert concordance(time, event, risk) == pytest.approx((np.mean(pairs) + 1) / 2)
