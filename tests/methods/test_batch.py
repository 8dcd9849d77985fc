"""`predict` loses nothing, and gives no score that it should not."""

import json
import os
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.inference.model import Model
from coverslip.mlops.pyfunc import SlideModel
from support import projects
from support.projects import cli, write_bag


def bag(path, positive=False, seed=0, shift=0, **attributes):
    features = np.random.default_rng([seed, 99]).normal(size=(15, 12)) + shift
    features[:2, :3] += 4 * positive
    write_bag(path, features, 256)
    with h5py.File(path, "a") as file:
        file["features"].attrs.update(attributes or {"encoder": "uni_v1"})
    return path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two versions, on bags that say that TRIDENT's `uni_v1` made them."""
    root = tmp_path_factory.mktemp("batch")
    for patient in projects.write_bags(root / "data", 90)["patient"]:
        with h5py.File(root / f"data/bags/{patient}.h5", "a") as file:
            file["features"].attrs["encoder"] = "uni_v1"
    for seed in (0, 1):
        projects.run_stages(project := projects.write_study(root, seed=seed), "register")
    return project


@pytest.fixture
def model(project):
    return Model(project.work("s") / "model")


@pytest.fixture
def run(project, tmp_path):
    def command(*arguments, version=2, status=0):
        options = ("--out", tmp_path / "out", "--version", version)
        return cli(project.root, "predict", "s", *arguments, *options, status=status)

    return command


def read(tmp_path, name="predictions"):
    return pd.read_csv(tmp_path / f"out/{name}.csv", index_col=0, dtype={"slide": str})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["predictions.csv", "patients.csv", "a1.geojson"])
def test_a_users_file_is_never_replaced(run, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("patient,slide\na,a1\n")
    before = contents(tmp_path / "out")
    table = tmp_path / "out" / name if name == "patients.csv" else None
    options = ("--table", table) if table else ()
    assert name in run(bag(tmp_path / "a1.h5"), *options, status=1)
    assert contents(tmp_path / "out") == before


def test_a_table_of_patients_that_is_not_in_the_way_stays(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/patients.csv").write_text("mine")
    run(bag(tmp_path / "a1.h5"))
    assert (tmp_path / "out/patients.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["predictions.csv", "a1.geojson"])
def test_a_result_that_the_user_has_edited_is_theirs(run, tmp_path, name):
    run(bag(tmp_path / "a1.h5"))
    with (tmp_path / "out" / name).open("a") as file:
        file.write(" ")
    assert f"{name} has been changed" in run(tmp_path / "a1.h5", status=1)


def test_batches_add_up_to_the_result_of_one(run, model, tmp_path):
    slides = [bag(tmp_path / "in" / f"{n}1.h5", k % 2, k) for k, n in enumerate(["007", "=a", "c"])]
    pattern = ("--patient-from-slide", "^(.+)1$")
    for batch in (slides[:2], slides[2:], slides[:1]):
        run(*batch, *pattern)
    coverslip.predict(
        coverslip.load_model("s", 2, model.folder), slides, tmp_path / "one", None, pattern[1]
    )
    for name in ("predictions.csv", "patients.csv"):
        added, whole = ((tmp_path / f / name).read_text().splitlines() for f in ("out", "one"))
        assert len(added) == 4 and sorted(added) == sorted(whole)


def test_a_batch_that_would_spoil_an_earlier_one_is_refused(run, tmp_path):
    pattern = ("--patient-from-slide", "^(.)")
    run(bag(tmp_path / "a1.h5", True), *pattern)
    before = contents(tmp_path / "out")
    assert "holds the results of s/2" in run(bag(tmp_path / "b1.h5"), version=1, status=1)
    assert "other files named a1" in run(bag(tmp_path / "next/a1.h5"), status=1)
    assert "other slides of a: a1" in run(bag(tmp_path / "a2.h5"), *pattern, status=1)
    assert "names no patient for them" in run(tmp_path / "a1.h5", status=1)
    assert contents(tmp_path / "out") == before
    run(shutil.copy(tmp_path / "a1.h5", tmp_path / "next"), tmp_path / "a2.h5", *pattern)
    assert read(tmp_path, "patients")["slides"].to_dict() == {"a": 2}


def test_no_order_of_batches_scores_a_patient_on_some_of_their_slides(run, tmp_path):
    pattern = ("--patient-from-slide", "^(.)_")
    run(bag(tmp_path / "a_1.h5"))
    assert "other slides of a: a_1" in run(bag(tmp_path / "a_2.h5"), *pattern, status=1)
    said = run(bag(tmp_path / "b_1.h5"), bag(tmp_path / "b-2.h5"), *pattern, status=1)
    assert "b-2 may be theirs" in said
    run(bag(tmp_path / "c_1.h5"), *pattern)
    (tmp_path / "list.csv").write_text("patient,slide\nc,c_1\nc,c_2\nd,d_1")
    assert "no file for c_2" in run(
        bag(tmp_path / "d_1.h5"), "--table", tmp_path / "list.csv", status=1
    )
    statuses = read(tmp_path, "patients")["status"].to_dict()
    assert statuses == {"b": "failed", "c": "failed", "d": "scored"}


def test_an_external_cohort_leaves_out_whoever_lacks_a_slide(project, tmp_path):
    table = projects.write_bags(tmp_path, 30, seed=3, prefix="EXT")
    table = pd.concat([table.assign(slide=table["patient"]), table[:2].assign(slide=["x", "y"])])
    table.to_csv(tmp_path / "table.csv", index=False)
    cohort = {"table": f"{tmp_path}/table.csv", "patient": "patient", "slide": "slide"}
    (file := tmp_path / "other.yaml").write_text(
        json.dumps({"cohort": cohort | {"features": f"{tmp_path}/bags"}})
    )
    said = cli(project.root, "evaluate", "s", file, "--version", 2, "--out", tmp_path / "out")
    assert "a listed slide has no file: 2" in said and "on 28 external" in said


def test_a_mended_file_takes_the_place_of_its_failure(run, tmp_path):
    (tmp_path / "a1.h5").write_text("half")
    run(tmp_path / "a1.h5", version=1, status=1)
    run(bag(tmp_path / "a1.h5"))
    assert read(tmp_path)["status"].tolist() == ["scored"]


def test_a_patient_is_not_called_from_some_of_their_slides(run, tmp_path):
    for number, name in enumerate(["a1", "b1", "c1", "d1", "d2"]):
        bag(tmp_path / f"in/{name}.h5", seed=number)
    (tmp_path / "in/b2.h5.partial").write_text("half")
    bag(tmp_path / "in/c2.h5", shift=3)
    listed = [f"{patient},{patient}{k}.svs" for patient in "abcde" for k in (1, 2)]
    (tmp_path / "list.csv").write_text("\n".join(["patient,scan", *listed, "D,d1"]))
    said = run(tmp_path / "in", "--table", tmp_path / "list.csv", status=1)
    patients = read(tmp_path, "patients")
    assert patients["score"].notna().to_dict() == dict(zip("abcde", [0, 0, 0, 1, 0], strict=True))
    for patient, status, reason in [
        ("a", "failed", "no file for a2.svs"),
        ("b", "failed", "b2.h5.partial: its download or copy has not finished"),
        ("c", "not evaluable", "unlike the training cohort: c2"),
        ("e", "not evaluable", "no file for e1.svs, e2.svs"),
    ]:
        assert patients["status"][patient] == status
        assert reason in patients["reason"][patient] and reason in said


def test_a_folder_that_cannot_be_listed_is_named(run, tmp_path, monkeypatch):
    bag(tmp_path / "in/a1.h5"), bag(tmp_path / "in/locked/a2.h5")
    scandir = os.scandir

    def as_for_another_user(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", as_for_another_user)
        assert "in/locked cannot be read" in run(tmp_path / "in", status=1)
    (tmp_path / "in/nas").symlink_to(tmp_path / "unmounted")
    assert "in/nas: a link that leads nowhere" in run(tmp_path / "in", status=1)


def test_a_bad_bag_or_name_fails_alone(run, tmp_path):
    long = "x" * 245
    for number, name in enumerate(["good", "short", "text", long, os.fsdecode(b"M\xfcller")]):
        bag(tmp_path / f"in/{name}.h5", seed=number)
    with h5py.File(tmp_path / "in/short.h5", "w") as file:
        file["features"], file["coords"] = np.ones((9, 12)), np.ones((4, 2))
    with h5py.File(tmp_path / "in/text.h5", "w") as file:
        file.create_group("features")
    bag(tmp_path / "in/phikon.h5", encoder="phikon_v2")
    assert "4 of 6 slides failed" in run(tmp_path / "in", status=1)
    table = read(tmp_path)
    assert set(table.index[table["status"] == "scored"]) == {"good", long}
    assert "not UTF-8" in table["reason"][r"M\xfcller"]
    assert "`coords` of shape (4, 2)" in table["reason"]["short"]
    assert "its encoder is phikon_v2, not uni_v1" in table["reason"]["phikon"]
    assert len(list(tmp_path.glob("out/xxx*.geojson"))) == 1


def test_results_within_the_folder_of_slides_are_not_taken_for_slides(model, tmp_path):
    bag(tmp_path / "a1.h5")
    for _ in range(2):
        assert len(coverslip.predict(model, tmp_path, tmp_path / "out")) == 1


def test_http_pools_a_patient_as_the_command_does(model, tmp_path):
    names = ["a1", "a2", "b1", "b2", "c1"]
    slides = [
        bag(tmp_path / f"in/{n}.h5", n == "a2", k, 3 * (n == "b2")) for k, n in enumerate(names)
    ]
    coverslip.predict(model, slides, tmp_path / "out", patient_from_slide="^(.)")
    request = {"slide": [*map(str, slides), "gone.h5"], "patient": list("aAbbcc")}
    served = SlideModel(model).predict(pd.DataFrame(request)).set_index("patient")
    assert served["status"].tolist() == ["scored", "not evaluable", "failed"]
    assert served["score"]["a"] == pytest.approx(read(tmp_path, "patients")["score"]["a"])


def test_no_id_can_be_tested_with_a_models_files_alone(project, model, tmp_path):
    registered = next(project.root.glob("mlartifacts/s/models/*/artifacts"))
    files = b"".join(contents(registered).values())
    assert b"safetensors" in files
    assert not any(name.encode() in files for name in model.members("test", "train"))
    alone = Model(shutil.copytree(model.folder, tmp_path / "model"))
    assert (
        coverslip.predict(alone, bag(tmp_path / "in/a.h5"), tmp_path / "out")["score"].notna().all()
    )
    record = json.loads((project.work("s") / "seen.json").read_text())
    (tmp_path / "seen.json").write_text(json.dumps(record | {"salt": "guessed"}))
    with pytest.raises(coverslip.CoverslipError, match="missing or changed"):
        alone.members("test", "train")


def test_the_other_commands_keep_a_users_files_too(project, tmp_path):
    projects.write_bags(tmp_path / "other", 30, seed=3, prefix="EXT")
    cohort = {"table": f"{tmp_path}/other/table.csv", "patient": "patient"}
    (tmp_path / "other.yaml").write_text(
        json.dumps({"cohort": cohort | {"features": f"{tmp_path}/other/bags"}})
    )
    mine = tmp_path / "out/report.html"
    mine.parent.mkdir()
    mine.write_text("mine")
    for command in (
        ("evaluate", "s", tmp_path / "other.yaml", "--version", 2, "--out", mine.parent),
        ("compare", "s", "--out", mine.parent),
        ("lineage", "s/1", "--study-file", mine),
        ("review", "--base", "HEAD", "--out", mine),
    ):
        assert "report.html" in cli(project.root, *command, status=1)
    assert mine.read_text() == "mine"
    mine.rename(notes := tmp_path / "notes.txt")
    command = ("evaluate", "s", tmp_path / "other.yaml", "--version", 2, "--out", tmp_path / "new")
    cli(project.root, *command)
    notes = notes.rename(tmp_path / "new/explanations/notes.txt")
    cli(project.root, *command)
    assert notes.read_text() == "mine"
