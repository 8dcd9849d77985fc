import numpy as np

from coverslip.stats.novelty import fit_novelty, novelty


def test_novelty_spares_fresh_samples_of_the_same_kind_and_marks_others():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 300))

    def draw(count):
        return rng.normal(size=(count, 5)) @ mixing + 0.3 * rng.normal(size=(count, 300))

    fit = fit_novelty(draw(100), np.arange(100))
    assert (novelty(fit, draw(500)) > 1).mean() < 0.02
    assert (novelty(fit, draw(50) + 0.6 * rng.normal(size=300)) > 1).all()
