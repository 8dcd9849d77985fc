import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

from coverslip.stats.fold_auc import auc_p_value, within_fold_auc


def drawn(seed, folds):
    rng = np.random.default_rng(seed)
    positive = np.resize([0.0, 1, 0, np.nan, 0], 90)
    score = rng.integers(6, size=90) + np.nan_to_num(positive)
    return positive, score, np.arange(90) * folds // 90


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_it_is_the_folds_aucs_weighted_by_their_pairs(seed, folds):
    positive, score, fold = drawn(seed, folds)
    weights = np.random.default_rng(seed).integers(1, 4, size=90) * 1.0
    aucs, pairs = [], []
    for number in range(folds):
        rows = (fold == number) & ~np.isnan(positive)
        aucs.append(roc_auc_score(positive[rows], score[rows], sample_weight=weights[rows]))
        pairs.append(np.prod([weights[rows & (positive == k)].sum() for k in (0, 1)]))
    found = within_fold_auc(positive, score, fold)(weights[None])
    assert found[0] == pytest.approx(np.average(aucs, weights=pairs))


@given(st.integers(0, 10_000))
def test_with_one_model_the_p_value_is_mann_and_whitneys(seed):
    positive, score, fold = drawn(seed, 1)
    sides = score[positive == 1], score[positive == 0]
    theirs = mannwhitneyu(*sides, alternative="greater", method="asymptotic")
    assert auc_p_value(positive, score, fold) == pytest.approx(theirs.pvalue)


def test_cross_validated_noise_is_at_chance_and_is_seldom_significant():
    rng = np.random.default_rng(0)
    features, fold = rng.normal(size=(200, 60)), np.arange(200) % 10
    labels = (rng.random((200, 600)) < 0.15) * 1.0
    scores = np.empty(labels.shape)
    for number in range(10):
        seen, own = features[fold != number], labels[fold != number]
        slopes = (seen - seen.mean(axis=0)).T @ own * 1e-5
        scores[fold == number] = features[fold == number] @ slopes + own.mean(axis=0)
    targets = [(*pair, fold) for pair in zip(labels.T, scores.T, strict=True)]
    assert np.mean([roc_auc_score(*own[:2]) for own in targets[:50]]) < 0.42
    aucs = [within_fold_auc(*own)(np.ones((1, 200))) for own in targets]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.01)
    assert 0.02 < np.mean([auc_p_value(*own) < 0.05 for own in targets]) < 0.07


def test_a_target_of_one_class_is_no_discovery():
    assert auc_p_value(np.zeros(9), np.arange(9.0), np.zeros(9, int)) == 1
