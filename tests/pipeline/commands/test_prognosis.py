import numpy as np
import pandas as pd
import pytest
import yaml
from lifelines import CoxPHFitter

from support import projects, studies


def test_prognosis_from_two_tables_equals_lifelines(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"p{k}" for k in range(200)],
            "hit": rng.integers(0, 10, 200),
            "all": rng.integers(10, 30, 200),
            "age": rng.integers(40, 80, 200),
            "n": rng.choice(["N1", "N2"], 200),
        }
    )
    table["high"] = table["hit"] / table["all"] > 0.25
    table = table.assign(
        days=rng.exponential(900 / (1 + table["high"])).round() + 1, dead=rng.integers(0, 2, 200)
    )
    table[["id", "hit", "all", "age", "n"]].to_csv(tmp_path / "nodes.csv", index=False)
    table[["id", "days", "dead"]][:0:-1].rename(columns={"id": "case"}).to_csv(
        tmp_path / "follow.csv", index=False
    )
    file = {
        "cohort": {
            "table": "nodes.csv",
            "patient": "id",
            "clinical": ["age"],
            "join": [{"table": "follow.csv", "patient": "case"}],
        },
        "outcome": studies.SURVIVAL,
        "marker": {"column": "hit", "over": "all", "cutoff": 0.25},
        "stage": {"column": "n", "classes": ["N1", "N2"]},
    }
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(file))
    assert "no outcome recorded" in projects.cli(tmp_path, "prognosis", "p.yaml", "--out", "out")
    ratios = pd.read_csv(tmp_path / "out/tables/hazard-ratios.csv").set_index("model")
    for name, rows, formula in (
        ("Alone", table, "high"),
        ("Adjusted", table, "high + age + n"),
        ("Within N2", table[table["n"] == "N2"], "high"),
    ):
        theirs = (
            CoxPHFitter()
            .fit(rows[rows["id"] != "p0"], "days", "dead", formula=formula)
            .summary.iloc[0]
        )
        assert ratios.loc[name, ["ratio", "low", "p"]].tolist() == pytest.approx(
            theirs[["exp(coef)", "exp(coef) lower 95%", "p"]].tolist(), rel=1e-3
        )
    (tmp_path / "follow.csv").write_text("case,days,dead\np5,3,1\n\np1,10,yes\n")
    assert "follow.csv, row 4: dead is 'yes'" in projects.cli(
        tmp_path, "prognosis", "p.yaml", "--out", "out", status=1
    )
