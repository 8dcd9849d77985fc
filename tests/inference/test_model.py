"""The mistakes that people make in a notebook."""

import pandas as pd
import pytest

import coverslip
from coverslip.mlops.gate.verdict import Check


@pytest.fixture
def model(trained):
    return coverslip.load_model("s/1", project=trained("slide-label").root)


@pytest.fixture
def slides(trained):
    return sorted(trained("slide-label").root.glob("data/slides/*"))[:2]


def test_a_dataframe_names_the_patients_and_a_tilde_is_home(model, slides, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table = pd.DataFrame({"patient": "007", "slide": [path.name for path in slides]})
    found = model.predict(slides, "~/out", table=table.set_index("patient"), allow_unfamiliar=True)
    assert found.patients[["patient", "slides", "status"]].to_numpy().tolist() == [
        ["007", 2, "scored"]
    ]
    assert (tmp_path / "out/patients.csv").exists()
    assert "Predictions.patients" in repr(found)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"slides": None}, "Name some slides"),
        ({"slides": ""}, "is empty"),
        ({"slides": "*.tiff"}, "glob"),
        ({"slides": pd.DataFrame({"slide": ["a"]})}, "table="),
        ({"out": pd.DataFrame()}, "is a DataFrame"),
        ({"slide_mpp": "out"}, "not a number of microns"),
    ],
)
def test_a_wrong_argument_is_named(model, slides, arguments, words):
    with pytest.raises(coverslip.CoverslipError, match=words):
        model.predict(**{"slides": slides} | arguments)


def test_a_slide_that_fails_has_an_empty_embedding(model, slides, tmp_path):
    (tmp_path / "broken.tiff").write_text("no slide")
    vectors = model.embed([slides[0], tmp_path / "broken.tiff"])
    assert vectors.notna().all(axis=1).to_dict() == {slides[0].stem: True, "broken": False}
    assert model.embed(tmp_path / "broken.tiff").shape == (1, 0)


def test_a_refusal_is_false():
    checks = [Check("floor", "fail", "")]
    assert not coverslip.Verdict("s/1", "", None, None, "", "", False, checks)
