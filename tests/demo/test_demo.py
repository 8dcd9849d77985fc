import json

import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.demo.cohort import write_demo_cohort
from coverslip.slides import qupath
from coverslip.slides.slide import open_slide
from support.projects import shell


def test_the_cohort_is_repeatable_and_its_truth_matches_its_labels(tmp_path):
    for name in "ab":
        write_demo_cohort(tmp_path / name, patients=8)
    slides = sorted((tmp_path / "a/slides").iterdir())
    assert all(p.read_bytes() == (tmp_path / "b/slides" / p.name).read_bytes() for p in slides)
    assert len({round(open_slide(path).mpp, 3) for path in slides}) == 4
    table, truth = (
        pd.read_csv(tmp_path / "a/clinical.csv"),
        json.loads((tmp_path / "a/truth.json").read_text()),
    )
    has_nests = table["slide"].map(truth).map(bool).groupby(table["patient"]).transform("any")
    assert (has_nests == (table["diagnosis"] == "tumour")).all()


@pytest.mark.long
def test_the_demo_finds_fresh_tumour_and_a_broken_model_is_refused(tmp_path):
    root = tmp_path / "demo"
    shell(tmp_path, "coverslip", "init", root, "--demo")
    shell(root, "dvc", "repro")
    shell(root, "coverslip", "promote", "demo")
    write_demo_cohort(tmp_path / "fresh", patients=24, seed=2)
    coverslip.predict(
        coverslip.load_model("demo", project=root), tmp_path / "fresh/slides", tmp_path / "out"
    )
    hits = []
    for name, nests in json.loads((tmp_path / "fresh/truth.json").read_text()).items():
        if nests:
            slide, nests = open_slide(tmp_path / f"fresh/slides/{name}.tiff"), np.array(nests)
            tiles = qupath.read_outlines(tmp_path / f"out/{name}.geojson", slide.bounds)
            ring = max(tiles, key=lambda tile: tile.measurements["attention"]).ring * slide.mpp
            nearest = nests[:, :2].clip(ring.min(0), ring.max(0))
            hits.append((np.linalg.norm(nearest - nests[:, :2], axis=1) < nests[:, 2]).any())
    assert np.mean(hits) >= 0.8

    table = pd.read_csv(root / "data/demo/clinical.csv")
    shuffled = table.groupby("patient")["diagnosis"].first()
    shuffled[:] = np.random.default_rng(0).permutation(shuffled)
    table.assign(diagnosis=table["patient"].map(shuffled)).to_csv(
        root / "data/demo/clinical.csv", index=False
    )
    shell(root, "dvc", "repro")
    assert "AUC floor" in shell(root, "coverslip", "gate", "demo", status=1).splitlines()[-1]
