import json

import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.demo import COHORTS, simulate
from coverslip.slides import qupath
from coverslip.slides.slide import open_slide
from support.cluster import namespace
from support.projects import shell


def nests_of(folder):
    return {path.stem: json.loads(path.read_text()) for path in (folder / "truth").iterdir()}


@pytest.mark.parametrize("cohort", COHORTS)
def test_each_cohort_repeats_with_its_seed_and_differs_with_another(tmp_path, cohort):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(tmp_path / name, cohort, 1, seed)
    a, b, c = ([p.read_bytes() for p in sorted((tmp_path / n).rglob("*.*"))] for n in "abc")
    assert a == b != c


def test_the_cohort_is_repeatable_and_its_truth_matches_its_labels(tmp_path):
    for name in "ab":
        simulate(tmp_path / name, patients=8)
    slides = sorted((tmp_path / "a/slides").iterdir())
    assert all(p.read_bytes() == (tmp_path / "b/slides" / p.name).read_bytes() for p in slides)
    assert len({round(open_slide(path).mpp, 3) for path in slides}) == 4
    table, truth = pd.read_csv(tmp_path / "a/clinical.csv"), nests_of(tmp_path / "a")
    has_nests = table["slide"].map(truth).map(bool).groupby(table["patient"]).transform("any")
    assert (has_nests == (table["diagnosis"] == "tumour")).all()


@pytest.mark.long
def test_the_demo_finds_fresh_tumour_and_a_broken_model_is_refused(tmp_path):
    root = tmp_path / "demo"
    shell(tmp_path, "coverslip", "init", root, "--demo")
    (root / "params.yaml").write_text("studies: [demo]")
    shell(root, "dvc", "repro", "embed@demo")  # fetches the encoder
    with namespace() as space:
        space.run(root, "dvc", "repro")
    shell(root, "coverslip", "promote", "demo")
    simulate(tmp_path / "fresh", patients=24, seed=2)
    coverslip.predict(
        coverslip.load_model("demo", project=root), tmp_path / "fresh/slides", tmp_path / "out"
    )
    hits = []
    for name, nests in nests_of(tmp_path / "fresh").items():
        if nests:
            slide, nests = open_slide(tmp_path / f"fresh/slides/{name}.tiff"), np.array(nests)
            drawn = json.loads((tmp_path / f"out/{name}.geojson").read_text())
            tiles = qupath.read_objects(drawn, slide.bounds)
            ring = (
                np.array(tiles["shape"][tiles["tile_score"].idxmax()].exterior.coords) * slide.mpp
            )
            nearest = nests[:, :2].clip(ring.min(0), ring.max(0))
            hits.append((np.linalg.norm(nearest - nests[:, :2], axis=1) < nests[:, 2]).any())
    assert np.mean(hits) >= 0.8

    table = pd.read_csv(root / "data/demo/clinical.csv")
    shuffled = table.groupby("patient")["diagnosis"].first()
    shuffled[:] = np.random.default_rng(0).permutation(shuffled)
    table.assign(diagnosis=table["patient"].map(shuffled)).to_csv(
        root / "data/demo/clinical.csv", index=False
    )
    with namespace() as space:
        space.run(root, "dvc", "repro")
    assert "AUC floor" in shell(root, "coverslip", "gate", "demo", status=1).splitlines()[-1]
