import pandas as pd
import pytest

import coverslip
from support.projects import model_of


def test_a_slide_scores_as_in_the_study(trained, tmp_path):
    project = trained("receptor-status")
    row = pd.read_csv(project.results("s") / "predictions.csv").iloc[0]
    slide = project.root / f"data/slides/{row['patient']}.tiff"
    table = coverslip.predict(model_of(project), slide, tmp_path / "out", allow_unfamiliar=True)
    assert table["score"][0] == pytest.approx(row["score"], abs=1e-6)
