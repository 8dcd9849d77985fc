import numpy as np
import pytest
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from coverslip.contract.parts import FitContext
from coverslip.methods.bag_model.bags import Bags
from coverslip.methods.bag_model.fit import BagTrainer
from coverslip.methods.bag_model.scorer import BagScorer
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import Target
from support.gpu import stand_in_gpu

PUBLISHED = ("ABMIL", "CLAM", "DSMIL", "TransMIL")
LABELS = np.arange(100) % 2
TRAIN, TEST = slice(60), slice(60, None)


def draw(tiles, focal=0.0, diffuse=0.0):
    """A positive bag's first two tiles are moved by `focal`, and all of them by `diffuse`."""
    rng = np.random.default_rng(0)
    kinds, rare = rng.normal(size=(4, 24)), rng.normal(size=24)
    bags = [kinds[rng.integers(4, size=rng.integers(*tiles))] for _ in LABELS]
    for bag, label in zip(bags, LABELS, strict=True):
        bag += rng.normal(size=bag.shape) + 0.3 * rng.normal(size=24) + label * diffuse * rare
        bag[:2] += label * focal * rare
    return [bag.astype("f2") for bag in bags]


def fit(bags, targets=None, **given):
    settings, context = BagModelSettings(**given), FitContext(0, lambda *_: None)
    targets = targets or [Target(LABELS[TRAIN], 2)]
    part, left_out = BagTrainer(Bags.in_memory(bags[TRAIN]), targets, settings, context).fit()
    return BagScorer(part, settings), part.info["blends"], left_out


def scores(scorer, bags, target=0):
    return np.array([scorer.outputs(bag)[target][-1] for bag in bags])


def test_two_tiles_in_hundreds_decide_and_are_the_ones_drawn():
    bags = draw((300, 600), focal=1.5)
    scorer, (blend,), _ = fit(bags)
    assert roc_auc_score(LABELS[TEST], scores(scorer, bags[TEST])) > 0.95
    assert blend["concordance"]["mean"] < 0.75 < 0.9 < blend["concordance"]["top-tiles"]
    top = [scorer.tile_outputs(bag).outputs[:, 1].argmax() for bag in bags[61::2]]
    assert np.mean(np.array(top) < 2) > 0.9
    assert scores(scorer, [bag[::-1].copy() for bag in bags[:4]]) == pytest.approx(
        scores(scorer, bags[:4]), abs=1e-3
    )


@pytest.mark.parametrize("tiles", [(1, 2), (5, 40)], ids=["slide vectors", "bags"])
def test_a_diffuse_signal_is_learnt_as_well_as_by_the_mean_alone(tiles):
    bags = draw(tiles, diffuse=0.8 if tiles[0] == 1 else 0.3)
    blend, mean = (
        roc_auc_score(LABELS[TEST], scores(fit(bags, architecture=name)[0], bags[TEST]))
        for name in ("auto", "mean")
    )
    assert blend > mean - 0.05 > 0.8


def test_out_of_fold_outputs_know_nothing_of_labels_that_are_noise():
    rng, bags = np.random.default_rng(0), draw((140, 160))
    targets = [Target(rng.permutation(LABELS[TRAIN]), 2) for _ in range(24)]
    _, blends, _ = fit(bags, targets, epochs=6)
    for name in ("mean", "prototypes", "top-tiles"):
        found = [blend["concordance"][name] for blend in blends]
        assert np.mean(found) == pytest.approx(0.5, abs=0.06)
    assert blends[0]["error"] == pytest.approx((61 / 12 / 30**2) ** 0.5, rel=0.02)  # Mann-Whitney


def test_each_kind_of_target_is_learnt_beside_the_others():
    bags = draw((20, 40))
    means = np.array([bag.mean(axis=0, dtype=float) for bag in bags])
    number, kind = 50 + 20 * means[:, 0], means[:, 1:4] - means[:, 1:4].mean(axis=0)
    grade, kind = np.digitize(means[:, 4], np.quantile(means[:, 4], [0.3, 0.7])), kind.argmax(1)
    partly = np.where(np.arange(100) % 4, number, np.nan)
    targets = [Target(partly[TRAIN]), Target(kind[TRAIN], 3), Target(grade[TRAIN], 3, ordered=True)]
    scorer, _, left_out = fit(bags, targets, epochs=3)
    assert [each.shape for each in left_out] == [(60, 1), (60, 3), (60, 3)]
    assert np.abs(scores(scorer, bags[TEST]) - number[TEST]).mean() < number.std() / 3
    called = np.array([np.argmax(scorer.outputs(bag)[1:], axis=1) for bag in bags[TEST]])
    assert (called == np.column_stack([kind, grade])[TEST]).mean(axis=0).min() > 0.55


def test_concordance_equals_lifelines():
    values = np.random.default_rng(0).integers(5, size=60).astype(float)
    _, (blend,), (left_out,) = fit(draw((5, 9)), [Target(values)], architecture="mean")
    assert blend["concordance"]["mean"] == pytest.approx(concordance_index(values, left_out[:, 0]))


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_network_learns_and_its_tile_scores_add_up(name):
    bags = draw((1, 12), diffuse=1)
    scorer, *_ = fit(bags, architecture=name, members=2, hidden=16, epochs=1, learning_rate=0.01)
    assert roc_auc_score(LABELS[TEST], scores(scorer, bags[TEST])) > 0.9
    tiles = scorer.tile_outputs(bags[0])
    assert tiles.outputs.mean(axis=0) == pytest.approx(scorer.outputs(bags[0])[0], abs=1e-3)
    assert name == "TransMIL" or tiles.attention.sum() == pytest.approx(1)


@pytest.mark.long
@pytest.mark.parametrize("name", ["auto", *PUBLISHED])
def test_a_model_trained_on_a_gpu_scores_the_same_on_a_cpu(name):
    bags, settings = (
        draw((140, 150), diffuse=1),
        BagModelSettings(architecture=name, epochs=1, members=2),
    )
    trainer = (Bags.in_memory(bags[TRAIN]), [Target(LABELS[TRAIN], 2)], settings)
    with stand_in_gpu() as calls:
        part, _ = BagTrainer(*trainer, FitContext(0, lambda *_: None)).fit()
        on_gpu = scores(scorer := BagScorer(part, settings), bags[TEST])
        assert np.isfinite(scorer.tile_outputs(bags[0]).outputs).all()
    assert calls["backward"]
    assert on_gpu == pytest.approx(scores(BagScorer(part, settings), bags[TEST]), abs=1e-4)
