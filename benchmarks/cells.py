"""`cell-detection` on real H&E and real IHC, through `dvc repro`."""

from pathlib import Path

from common import project, repro, run_parts, shown, verdict

RESNET = {"backbone": "resnet18.tv_in1k"}


def measured(name: str, images: Path, study: dict) -> dict:
    study["cohort"]["slides"] = str(images)
    study["annotations"] = {"folder": str(images), "whole_slides": True} | study["annotations"]
    with project() as root:
        found = repro(root, name, {"method": "cell-detection"} | study)
    print(f"{name}: {found['patients']} held out, {found['seconds']:.0f} s")
    for key, value in found["metrics"].items():
        print(f"  {key}: {shown(value)}")
    return {key: value["value"] for key, value in found["metrics"].items()}


def breast(data: Path) -> None:
    labels = {
        "folder": str(data / "brca-m2c/labels"),
        "suffix": "_gt_class_coords",
        "columns": ["y", "x", "class"],
        "names": {1: "lymphocyte", 2: "tumour", 3: "stromal"},
    }
    study = {
        "cohort": {"mpp": 0.5, "patient_from_slide": "^(.{12})"},
        "annotations": labels,
        "outcome": {"classes": ["lymphocyte", "stromal", "tumour"], "match_um": 3},
        "split": {"folds": 0, "test_fraction": 0.25},
        "model": RESNET,
    }
    found = measured("breast", data / "brca-m2c/images", study)
    verdict("Detection F1", found["detection_f1"], 0.82)
    verdict("Mean F1", found["mean_f1"], 0.65)


def ki67(names: dict, mpp: float, split: dict) -> dict:
    """The images record no pixel size.

    `mpp` is nominal, and a match is within 10 of their pixels.
    """
    return {
        "cohort": {"mpp": mpp, "group_by": "file"},
        "annotations": {"names": names},
        "outcome": {"classes": sorted(names.values()), "match_um": 10 * mpp},
        "tiling": {"tile_px": 320},
        "split": split,
        "model": RESNET | {"epochs": 12},
    }


def bcdata(data: Path) -> None:
    study = ki67({1: "positive", 2: "negative"}, 0.25, {"folds": 4})
    found = measured("bcdata", data / "ki67-bcdata", study)
    verdict("Mean F1", found["mean_f1"], 0.8)
    verdict("Error in the positive share", found["share_error"], 0.05, at_most=True)


def shidc(data: Path) -> None:
    names = {1: "positive", 2: "negative", 3: "lymphocyte"}
    measured("shidc", data / "ki67-shidc", ki67(names, 0.125, {"folds": 0, "test_fraction": 0.35}))


if __name__ == "__main__":
    run_parts(__doc__, breast, bcdata, shidc)
