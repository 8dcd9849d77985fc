import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import coverslip
from coverslip.contract.parts import FitContext, Part
from coverslip.contract.slide_input import SlideInput
from coverslip.features.store import SlideJob
from coverslip.methods.key_features import learners
from coverslip.methods.key_features.autoencoder import TileCoder, fit_autoencoder
from coverslip.methods.key_features.codebook import Codebook, TileAssignments
from coverslip.methods.key_features.impact import Impacts, endpoints, impact
from coverslip.methods.key_features.settings import AutoencoderTraining
from coverslip.slides.discovery import SlideFile
from coverslip.tasks.survival.outcome import SurvivalOutcome
from support import projects, studies


def test_the_autoencoder_tells_ones_from_eights_without_labels():
    images, labels = load_digits(return_X_y=True)
    wanted = np.isin(labels, (1, 8))
    tiles = np.repeat(255 - 15 * images[wanted].reshape(-1, 8, 8, 1), 3, axis=3).astype("u1")
    losses = []
    settings = AutoencoderTraining(
        width=9, epochs=4, epoch_tiles=1500, learning_rate=0.02, stain_jitter=0
    )
    context = FitContext(0, lambda _, found: losses.append(found["val_loss"]))
    part = fit_autoencoder(tiles.__getitem__, np.arange(len(tiles)), 2, False, settings, context)
    codes = TileCoder(part).codes(tiles)
    assert codes.shape[1] == 36
    assert losses[-1] < 0.3 * losses[0]
    assert cross_val_score(SVC(), codes, labels[wanted]).mean() > 0.9
    assert cross_val_score(SVC(), PCA(2).fit_transform(codes), labels[wanted]).mean() > 0.7


def test_impact_is_the_papers_ratio_and_a_rare_feature_is_shrunk():
    mix, positive = np.repeat([[0.6, 0.399, 0.001], [0.2, 0.8, 0]], 50, axis=0), np.arange(100) < 50
    assert impact(mix, positive, np.ones(100), 0) == pytest.approx([0.75, 0.399 / 1.199, 1])
    common, _, rare = impact(mix, positive, np.ones(100), 5)
    assert common > 0.72
    assert rare < 0.52


def test_a_patient_censored_before_the_horizon_is_no_negative():
    units = pd.DataFrame({"time_days": [100, 200, 900, 3000], "event": [True, False, True, False]})
    found = endpoints(units, SurvivalOutcome(**studies.SURVIVAL, horizons_years=(1, 5)))
    assert [(case.tolist(), (weight > 0).tolist()) for case, weight in found.values()] == [
        ([True, False, False, False], [True, False, True, True]),
        ([True, False, True, False], [True, False, True, True]),
    ]


def test_the_filter_keeps_only_tiles_on_which_both_magnifications_agree():
    nodes = np.array([[0], [1], [0], [1], [0]])
    feature, coords = np.array([0, 0, 1, 1, 2]), np.zeros((5, 2))
    tiles = TileAssignments(feature, np.zeros(5), nodes, np.zeros(1), np.zeros(3), coords)
    impacts = Impacts(np.array([0.8, 0.3, 0.5]), np.array([0.6, 0.4]))
    assert impacts.row(tiles, True, False).tolist() == [1, 1, 0]
    assert impacts.row(tiles, False, True).tolist() == [0.4, 0.4, 0.2]


def test_a_tile_is_shared_among_near_features_unless_the_model_has_no_reach(tmp_path):
    bag = projects.write_bag(tmp_path / "a.h5", [[0], [0], [0.9]])
    slide = SlideInput(SlideJob(SlideFile("a", bag), "", bag=bag))
    arrays = {"mean": np.zeros(1), "spread": np.ones(1), "centres": np.array([[0.0], [2], [50]])}

    def counts(**more):
        book = Codebook({"low": Part(), "high": Part(), "features": Part(arrays | more)})
        return book.assign(slide, 9).counts

    assert counts().tolist() == [3, 0, 0]
    shared = 2 / (1 + np.exp(4)) + 1 / (1 + np.exp(1.21 - 0.81))
    assert counts(reach=np.array(1.0)) == pytest.approx([3 - shared, shared, 0])


def test_a_stored_svm_decides_as_scikit_learns():
    x = np.random.default_rng(0).normal(size=(60, 4))
    positive = x[:, 0] * x[:, 1] > 0
    theirs = SVC(gamma=0.125, class_weight="balanced").fit(x, positive).decision_function(x)
    assert learners._decision(
        learners._fit("svm", 1, x, positive, np.ones(60)), x
    ) == pytest.approx(theirs)


def test_names_go_into_the_next_version_with_no_retraining(trained, tmp_path):
    project = coverslip.Project(
        shutil.copytree(
            trained("key-features").root, tmp_path / "copy", ignore=shutil.ignore_patterns("ml*")
        )
    )
    atlas = pd.read_csv(project.results("s") / "explanations/features.csv")
    study = project.study("s").resolved()
    assert atlas["impact"].iloc[0] > 0.6 > 0.4 > atlas["impact"].iloc[-1]
    parts = sorted(project.store("parts").iterdir())
    atlas.assign(name=["<b>spotted", "", "", ""]).to_csv(
        project.root / "names.csv", index=False, sep=";"
    )
    projects.write_study(project.root, study, model={"names_table": "names.csv"})
    projects.run_stages(project, "report")
    assert sorted(project.store("parts").iterdir()) == parts
    assert "&lt;b&gt;spotted" in (project.results("s") / "report.html").read_text()
    (project.root / "names.csv").unlink()
    coverslip.predict(
        coverslip.Model(project.work("s") / "model"),
        project.root / "data/slides/PAT00001.tiff",
        tmp_path / "out",
    )
    assert f"{atlas['feature'][0]} <b>spotted" in (tmp_path / "out/PAT00001.geojson").read_text()


def test_imported_bags_stand_in_for_the_autoencoder(tmp_path):
    projects.write_bags(tmp_path / "data", 80)
    project = projects.write_study(
        tmp_path, projects.BAG_STUDY | {"method": "key-features", "model": {"features": 4}}
    )
    projects.run_stages(project, "report")
    assert json.loads((project.results("s") / "metrics.json").read_text())["primary"]["value"] > 0.9
    table = coverslip.predict(
        coverslip.Model(project.work("s") / "model"),
        tmp_path / "data/bags/PAT00001.h5",
        tmp_path / "out",
    )
    assert table["predicted"][0] == "pos"
