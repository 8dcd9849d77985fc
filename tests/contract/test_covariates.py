import pandas as pd
import pytest

import coverslip
from support.studies import run_survival


@pytest.mark.parametrize("scaling", ["rank", "standard"])
def test_omics_or_an_age_on_another_scale_get_no_score(tmp_path, scaling):
    _, model = run_survival(tmp_path, model={"scaling": scaling, "clinical": True})
    table, genes = pd.read_csv(tmp_path / "data/table.csv")[:30], [f"g{k}_rna" for k in range(8)]

    def scored(changed, name):
        changed.to_csv(tmp_path / "new.csv", index=False)
        return coverslip.predict(model, [], tmp_path / name, table=tmp_path / "new.csv")

    for rescaled in (2 ** (table[genes] + 5), table[genes] + 2):
        with pytest.raises(coverslip.CoverslipError, match="on another scale"):
            scored(table.assign(**rescaled), "all")
    scored(table, "first")
    with pytest.raises(coverslip.CoverslipError, match="other values for PAT"):
        scored(table.assign(patient=table["patient"].to_numpy()[::-1]), "first")
    table.loc[0, genes] = 2 ** (table.loc[0, genes] + 5)
    table.loc[1, "age"] *= 365
    rows = scored(table, "two")
    assert rows["status"].tolist() == ["not evaluable"] * 2 + ["scored"] * 28
    assert "another scale" in rows["reason"][0] and "check its unit" in rows["reason"][1]
