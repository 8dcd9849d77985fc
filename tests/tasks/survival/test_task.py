import numpy as np
import pandas as pd

from coverslip.tasks.survival.outcome import SurvivalOutcome
from support.studies import SURVIVAL


def test_a_group_is_judged_on_pairs_across_folds_whatever_their_scales():
    time = np.arange(1.0, 21)
    table = pd.DataFrame({"time_days": time, "event": True, "fold": list("abcd") * 5})
    table["score"] = -time + np.tile([0, 100, -100, 50], 5)
    task = SurvivalOutcome(**SURVIVAL).task()
    group = task.pooled(table).iloc[::5]  # one patient from each fold
    assert task.metrics(group)["c_index"](np.ones((1, 4)))[0] == 1
