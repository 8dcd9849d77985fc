"""`predict` loses no file of the user's, and no result of an earlier batch."""

import shutil

import pytest

import coverslip
from support.batches import contents, read_output, write_uni_bag
from support.projects import cli


@pytest.mark.parametrize("name", ["predictions.csv", "patients.csv", "a1.geojson"])
def test_a_users_file_is_never_replaced(predict, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("patient,slide\na,a1\n")
    before = contents(tmp_path / "out")
    table = tmp_path / "out" / name if name == "patients.csv" else None
    options = ("--table", table) if table else ()
    assert name in predict(write_uni_bag(tmp_path / "a1.h5"), *options, status=1)
    assert contents(tmp_path / "out") == before


def test_a_table_of_patients_that_is_not_in_the_way_stays(predict, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/patients.csv").write_text("mine")
    predict(write_uni_bag(tmp_path / "a1.h5"))
    assert (tmp_path / "out/patients.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["predictions.csv", "a1.geojson"])
def test_a_result_that_the_user_has_edited_is_theirs(predict, tmp_path, name):
    predict(write_uni_bag(tmp_path / "a1.h5"))
    with (tmp_path / "out" / name).open("a") as file:
        file.write(" ")
    assert f"{name} has been changed" in predict(tmp_path / "a1.h5", status=1)


def test_batches_add_up_to_the_result_of_one(predict, model, tmp_path):
    slides = [
        write_uni_bag(tmp_path / "in" / f"{n}1.h5", k % 2, k)
        for k, n in enumerate(["007", "=a", "c"])
    ]
    pattern = ("--patient-from-slide", "^(.+)1$")
    for batch in (slides[:2], slides[2:], slides[:1]):
        predict(*batch, *pattern)
    coverslip.predict(
        coverslip.load_model("s", 2, model.folder), slides, tmp_path / "one", None, pattern[1]
    )
    for name in ("predictions.csv", "patients.csv"):
        added, whole = ((tmp_path / f / name).read_text().splitlines() for f in ("out", "one"))
        assert len(added) == 4 and sorted(added) == sorted(whole)


def test_a_batch_that_would_spoil_an_earlier_one_is_refused(predict, tmp_path):
    pattern = ("--patient-from-slide", "^(.)")
    predict(write_uni_bag(tmp_path / "a1.h5", True), *pattern)
    before = contents(tmp_path / "out")
    assert "holds the results of s/2" in predict(
        write_uni_bag(tmp_path / "b1.h5"), version=1, status=1
    )
    assert "other files named a1" in predict(write_uni_bag(tmp_path / "next/a1.h5"), status=1)
    assert "other slides of a: a1" in predict(write_uni_bag(tmp_path / "a2.h5"), *pattern, status=1)
    assert "names no patient for them" in predict(tmp_path / "a1.h5", status=1)
    assert contents(tmp_path / "out") == before
    predict(shutil.copy(tmp_path / "a1.h5", tmp_path / "next"), tmp_path / "a2.h5", *pattern)
    assert read_output(tmp_path, "patients")["slides"].to_dict() == {"a": 2}


def test_no_order_of_batches_scores_a_patient_on_some_of_their_slides(predict, tmp_path):
    pattern = ("--patient-from-slide", "^(.)_")
    predict(write_uni_bag(tmp_path / "a_1.h5"))
    assert "other slides of a: a_1" in predict(
        write_uni_bag(tmp_path / "a_2.h5"), *pattern, status=1
    )
    said = predict(
        write_uni_bag(tmp_path / "b_1.h5"), write_uni_bag(tmp_path / "b-2.h5"), *pattern, status=1
    )
    assert "b-2 may be theirs" in said
    predict(write_uni_bag(tmp_path / "c_1.h5"), *pattern)
    (tmp_path / "list.csv").write_text("patient,slide\nc,c_1\nc,c_2\nd,d_1")
    assert "no file for c_2" in predict(
        write_uni_bag(tmp_path / "d_1.h5"), "--table", tmp_path / "list.csv", status=1
    )
    statuses = read_output(tmp_path, "patients")["status"].to_dict()
    assert statuses == {"b": "failed", "c": "failed", "d": "scored"}


def test_a_repaired_file_takes_the_place_of_its_failure(predict, tmp_path):
    (tmp_path / "a1.h5").write_text("half")
    predict(tmp_path / "a1.h5", version=1, status=1)
    predict(write_uni_bag(tmp_path / "a1.h5"))
    assert read_output(tmp_path)["status"].tolist() == ["scored"]


def test_results_within_the_folder_of_slides_are_not_taken_for_slides(model, tmp_path):
    write_uni_bag(tmp_path / "a1.h5")
    for _ in range(2):
        assert len(coverslip.predict(model, tmp_path, tmp_path / "out")) == 1


def test_scoring_does_not_overwrite_held_out_predictions(project):
    command = ["predict", "s", "data/bags/PAT00001.h5", "--out", "results/s"]
    assert "holds an evaluation's predictions" in cli(project.root, *command, status=1)
