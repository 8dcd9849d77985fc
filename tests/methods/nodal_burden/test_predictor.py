import json

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely

import coverslip
from coverslip.demo import artefacts
from coverslip.demo.pyramid import write_pyramid
from coverslip.mlops.pyfunc import SlideModel
from support import studies
from support.projects import model_of
from support.slides import PINK, glass


def test_one_slide_has_no_stage_by_any_route(model, tmp_path):
    write(tmp_path, "a1", [240]), write(tmp_path, "a2", [160, 200, 240])
    slides = [str(tmp_path / name) for name in ("a1.tiff", "a2.tiff")]
    request = pd.DataFrame({"slide": slides, "mpp": 8.0})
    assert "predicted" not in coverslip.predict(model, slides, tmp_path / "out", 8)
    assert "predicted" not in SlideModel(model).predict(request)
    (row,) = SlideModel(model).predict(request.assign(patient="a")).itertuples()
    assert (row.slides, row.score, row.predicted) == (2, 4, "N2")


@pytest.fixture(scope="module")
def model(trained):
    return model_of(trained("nodal-burden"))


def write(folder, name, deposits=None):
    fat = glass(256, 384)
    fat[20:236, 20:364] = PINK
    write_pyramid(
        folder / f"{name}.tiff",
        fat if deposits is None else studies.lymph_nodes(500, deposits)[0],
        8.0,
        (1,),
    )


def staged(model, folder, **options):
    coverslip.predict(model, folder / "in", folder / "out", 8, "^(.)", True, **options)
    return pd.read_csv(folder / "out/patients.csv").set_index("patient"), pd.read_csv(
        folder / "out/nodes.csv"
    )


def test_patients_are_staged_over_their_slides_and_never_n0_by_default(model, tmp_path):
    for name, deposits in {
        "a1": [240, 64],
        "a2": [160, 200],
        "b1": [],
        "c1": None,
        "d1": [],
        "e1": [],
    }.items():
        write(tmp_path / "in", name, deposits)
    (tmp_path / "in/d2.tiff").write_bytes(b"cut short")
    (tmp_path / "list.csv").write_text(
        "patient,slide\n"
        + "\n".join(f"{s[0]},{s}" for s in ("a1", "a2", "b1", "c1", "d1", "d2", "e1", "e2"))
    )
    patients, nodes = staged(model, tmp_path, table=tmp_path / "list.csv")
    assert patients["status"].tolist() == ["scored", "scored", "not evaluable", "failed", "failed"]
    assert patients["predicted"].fillna("").tolist() == ["N2", "N0", "", "", ""]
    assert patients.loc["a", ["examined", "score", "isolated"]].tolist() == [6, 3, 1]
    assert patients["t_mln"]["a"] == pytest.approx(
        np.mean(np.square([240, 160, 200])) / 360**2, abs=0.03
    )
    assert nodes["doubt"].is_monotonic_decreasing
    assert nodes["deposit"][0] == "isolated cells"


def test_a_correction_restages_the_patient_and_an_untouched_export_changes_nothing(model, tmp_path):
    write(tmp_path / "in", "a1", [240])
    before, _ = staged(model, tmp_path)
    drawn = json.loads((tmp_path / "out/a1.geojson").read_text())
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/a1.tiff.geojson").write_text(json.dumps(drawn))
    same, _ = staged(model, tmp_path, corrections=tmp_path / "fixed")
    assert same["t_mln"]["a"] == pytest.approx(before["t_mln"]["a"], abs=1e-4)
    kept = [
        f
        for f in drawn["features"]
        if f["properties"].get("classification", {}).get("name") != "tumour"
    ]
    (tmp_path / "fixed/a1.tiff.geojson").write_text(json.dumps(kept))
    after, nodes = staged(model, tmp_path, corrections=tmp_path / "fixed")
    assert (before["predicted"]["a"], after["predicted"]["a"]) == ("N1", "N0")
    assert nodes["corrected"].all()
    with pytest.raises(coverslip.CoverslipError, match="overwrite the corrections"):
        staged(model, tmp_path, corrections=tmp_path / "out")


@pytest.mark.parametrize(
    ("second", "words"), [(("tumour", 200), "is in no node"), (("node", 5), "is outlined twice")]
)
def test_a_correction_that_would_miscount_is_refused(model, tmp_path, second, words):
    write(tmp_path / "in", "a1", [240])
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(x, 0, x + 100, 100).__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, x in (("node", 0), second)
    ]
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/a1.json").write_text(json.dumps(features))
    with pytest.raises(coverslip.CoverslipError, match=words):
        staged(model, tmp_path, corrections=tmp_path / "fixed")


def test_no_slide_of_a_patient_is_lost_or_counted_twice(model, tmp_path):
    for name in ("a1", "A2"):
        write(tmp_path / "in", name, [240])
    patients, _ = staged(model, tmp_path)
    assert patients["score"].tolist() == [1]
    assert "is a copy" in patients["reason"].iloc[0]
    with pytest.raises(coverslip.CoverslipError, match="finds no patient in A2"):
        coverslip.predict(model, tmp_path / "in", tmp_path / "out", 8, "^(.)1")
    (tmp_path / "list.csv").write_text("patient,slide\na,a1\na,A2\nb,b1")
    assert staged(model, tmp_path, table=tmp_path / "list.csv")[0]["status"]["b"] == "failed"


def test_a_patients_novelty_is_that_of_their_most_out_of_distribution_slide(model, tmp_path):
    for name, deposits in {"a1": [], "a2": [160]}.items():
        write(tmp_path / "in", name, deposits)
    blue = studies.lymph_nodes(500, [240])[0] * np.array([0.8, 0.8, 1])
    write_pyramid(tmp_path / "in/a3.tiff", blue.astype(np.uint8), 8.0, (1,))
    patients, _ = staged(model, tmp_path)
    each = pd.read_csv(tmp_path / "out/predictions.csv")["novelty"]
    assert patients["novelty"]["a"] == each.max() > each.median()


def test_a_second_section_is_counted_once_and_pen_on_a_node_is_flagged(model, tmp_path):
    one, more = (studies.lymph_nodes(500, deposits)[0] for deposits in ([240], [240, 160]))
    for image in (one, more):
        image[20:110, 255:364] = 245  # a notch, so that the section has a shape to be known by
    inked = cv2.line(one.copy(), (290, 0), (310, 255), (30, 140, 70), 8)
    for name, image in {
        "a": one,
        "b": artefacts.beside(one, more[::-1, ::-1], 20),
        "c": inked,
    }.items():
        write_pyramid(tmp_path / "in" / f"{name}.tiff", image, 8.0, (1,))
    patients = staged(model, tmp_path)[0]
    assert patients["examined"]["b"] == patients["examined"]["a"]
    assert patients["score"].tolist() == [1, 2, 1]
    assert "repeated sections" in patients["flag"]["b"]
    assert "an artefact covers part of Node" in patients["flag"]["c"]
