import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from coverslip.tasks.answers import with_unanswered_wrong
from coverslip.tasks.estimates import primary
from support.predictions import SCORER, STAGER


@given(st.sampled_from([SCORER, STAGER]), st.integers(0, 1000), st.floats(0.05, 1))
def test_declining_its_mistakes_never_raises_a_models_result(model, seed, share):
    rng, top = np.random.default_rng(seed), 100 if model is SCORER else 20
    reference = (top * rng.random(120) ** 3).round()
    table = pd.DataFrame({"patient": range(120), "reference": reference})
    table["score"] = (reference + rng.normal(0, top / 8, 120)).clip(0, top).round()
    mistaken = (table["score"] - reference).abs().rank(pct=True) > 1 - share
    shy = with_unanswered_wrong(model.task, table.assign(score=table["score"].mask(mistaken)))
    honest, declining = (primary(model.task, t)(np.ones((1, 120)))[0] for t in (table, shy))
    assert declining <= honest + 1e-9
