import json

import numpy as np
import pandas as pd

from support import projects
from support.studies import SURVIVAL


def test_a_risk_that_lies_in_two_tiles_is_found(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(120):
        bag = rng.normal(size=(200, 16)) + 0.5 * rng.normal(size=16)
        bag[:2] += 2.5 * (number % 2)
        projects.write_bag(tmp_path / f"data/bags/P{number:03d}.h5", bag, 256)
        days = rng.exponential(200 if number % 2 else 4000)
        rows.append((f"P{number:03d}", round(min(days, 3000)) + 1, int(days < 3000)))
    table = pd.DataFrame(rows, columns=["patient", "days", "dead"])
    table.to_csv(tmp_path / "data/table.csv", index=False)
    study = {
        "method": "multimodal-survival",
        "cohort": {"table": "data/table.csv", "patient": "patient", "features": "data/bags"},
        "outcome": SURVIVAL,
        "split": {"folds": 0, "test_fraction": 0.4},
    }
    project = projects.write_study(tmp_path, study)
    projects.run_stages(project, "evaluate")
    found = json.loads((project.results("s") / "metrics.json").read_text())
    assert found["primary"]["value"] > max(0.7, found["baselines"]["ridge"]["value"] + 0.08)
