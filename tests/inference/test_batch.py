import os

import h5py
import numpy as np

from support.batches import read_output, write_uni_bag


def test_a_patient_is_not_called_from_some_of_their_slides(predict, tmp_path):
    for number, name in enumerate(["a1", "b1", "c1", "d1", "d2"]):
        write_uni_bag(tmp_path / f"in/{name}.h5", seed=number)
    (tmp_path / "in/b2.h5.partial").write_text("half")
    write_uni_bag(tmp_path / "in/c2.h5", shift=3)
    listed = [f"{patient},{patient}{k}.svs" for patient in "abcde" for k in (1, 2)]
    (tmp_path / "list.csv").write_text("\n".join(["patient,scan", *listed, "D,d1"]))
    said = predict(tmp_path / "in", "--table", tmp_path / "list.csv", status=1)
    patients = read_output(tmp_path, "patients")
    assert patients["score"].notna().to_dict() == dict(zip("abcde", [0, 0, 0, 1, 0], strict=True))
    for patient, status, reason in [
        ("a", "failed", "no file for a2.svs"),
        ("b", "failed", "b2.h5.partial: its download or copy has not finished"),
        ("c", "not evaluable", "unlike the training cohort: c2"),
        ("e", "not evaluable", "no file for e1.svs, e2.svs"),
    ]:
        assert patients["status"][patient] == status
        assert reason in patients["reason"][patient] and reason in said


def test_a_folder_that_cannot_be_listed_is_named(predict, tmp_path, monkeypatch):
    write_uni_bag(tmp_path / "in/a1.h5"), write_uni_bag(tmp_path / "in/locked/a2.h5")
    scandir = os.scandir

    def as_for_another_user(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", as_for_another_user)
        assert "in/locked cannot be read" in predict(tmp_path / "in", status=1)
    (tmp_path / "in/nas").symlink_to(tmp_path / "unmounted")
    assert "in/nas: a link that leads nowhere" in predict(tmp_path / "in", status=1)


def test_a_bad_bag_or_name_fails_alone(predict, tmp_path):
    long = "x" * 245
    for number, name in enumerate(["good", "short", "text", long, os.fsdecode(b"M\xfcller")]):
        write_uni_bag(tmp_path / f"in/{name}.h5", seed=number)
    with h5py.File(tmp_path / "in/short.h5", "w") as file:
        file["features"], file["coords"] = np.ones((9, 12)), np.ones((4, 2))
    with h5py.File(tmp_path / "in/text.h5", "w") as file:
        file.create_group("features")
    write_uni_bag(tmp_path / "in/phikon.h5", encoder="phikon_v2")
    assert "4 of 6 slides failed" in predict(tmp_path / "in", status=1)
    table = read_output(tmp_path)
    assert set(table.index[table["status"] == "scored"]) == {"good", long}
    assert "not UTF-8" in table["reason"][r"M\xfcller"]
    assert "`coords` of shape (4, 2)" in table["reason"]["short"]
    assert "its encoder is phikon_v2, not uni_v1" in table["reason"]["phikon"]
    assert len(list(tmp_path.glob("out/xxx*.geojson"))) == 1
