"""Users' formats, through each command that takes them."""

import shutil

import pandas as pd
import pyreadstat
import pytest
import yaml

from coverslip.features.bags import read_features
from coverslip.pipeline.commands.external_validation import evaluate
from coverslip.pipeline.data.validation import validate_cohort
from coverslip.pipeline.fingerprints.inventory import cohort_digest
from coverslip.training.saved_model import SavedModel
from support import projects
from support.bags import SAVERS, resave, save_vector
from support.projects import cli, model_of, run_stages, write_bags, write_study

QUICK = {"split": {"test_fraction": 0}, "model": {"epochs": 2, "members": 2}}
ARRAYS = [SAVERS[kind] for kind in ("npy", "pt", "batch", "pt, array")]


def as_redcap_in_spss(table, path):
    """A row for each of two events, with a labelled status, and ids as R spells them."""
    table = table.assign(patient=table["patient"].str.replace("-", "."))
    first = table.drop(columns="status").assign(redcap_event_name="baseline_arm_1")
    second = table[["patient"]].assign(
        status=(table["status"] == "pos") + 1, redcap_event_name="surgery_arm_1"
    )
    rows = pd.concat([first, second]).fillna({"site": ""})
    pyreadstat.write_sav(rows, path, variable_value_labels={"status": {1: "neg", 2: "pos"}})


@pytest.fixture
def twins(tmp_path):
    """One study twice: from CSV and HDF5, and from other formats, with one bag saved in two."""
    clean, other = tmp_path / "clean", tmp_path / "other"
    table = write_bags(clean / "data", 36, prefix="PAT-")
    shutil.copytree(clean, other)
    resave(other / "data/bags", ARRAYS)
    SAVERS["pt"](other / "data/bags/PAT-00002", read_features(clean / "data/bags/PAT-00002.h5"))
    as_redcap_in_spss(table, other / "data/table.sav")
    cohort = {"table": "data/table.sav"}
    return write_study(clean, **QUICK), write_study(other, cohort=cohort, **QUICK)


def test_other_formats_give_the_same_cohort_and_are_drafted(twins):
    clean, other = (validate_cohort(own, own.study("s")).require() for own in twins)
    pd.testing.assert_frame_equal(other.units, clean.units)
    assert (other.split, list(other.unused)) == (clean.split, ["PAT-00002.pt"])
    root = twins[1].root
    printed = cli(root, "new", "n", "--table", "data/table.sav", "--features", "data/bags")
    assert "36 of 36 files match 36 of the table's 36 patients" in printed
    draft = (root / "pipelines/n.yaml").read_text()
    assert yaml.safe_load(draft)["cohort"]["site"] == "site"
    assert '{column: "status", classes: ["neg", "pos"]}  # 18, 18' in draft


@pytest.mark.long
def test_other_formats_give_the_same_scores(twins):
    held_out, predicted = [], []
    for project in twins:
        run_stages(project, "report")
        held_out.append(pd.read_csv(project.results("s") / "predictions.csv"))
        table = project.root / project.study("s").cohort.table
        predicted.append(
            model_of(project).predict(project.root / "data/bags", table=table).patients
        )
    for tables in (held_out, predicted):
        assert tables[0]["score"].notna().sum() == 36
        pd.testing.assert_frame_equal(*(own[["patient", "score"]] for own in tables))


@pytest.fixture
def two_folders(tmp_path):
    """A study with its bags in two folders, one outside the project. Both have the first bag."""
    root, elsewhere = tmp_path / "project", tmp_path / "archive"
    write_bags(root / "data", 36)
    first, *others = sorted((root / "data/bags").iterdir())
    elsewhere.mkdir()
    shutil.copy(first, elsewhere)
    for path in others[::2]:
        shutil.move(path, elsewhere)
    return write_study(root, cohort={"features": ["data/bags", str(elsewhere)]}, **QUICK), elsewhere


def test_bags_may_lie_in_several_folders_unless_two_of_one_name_differ(two_folders):
    project, elsewhere = two_folders
    study = project.study("s")
    cohort, before = validate_cohort(project, study, False).require(), cohort_digest(project, study)
    assert (len(cohort.slides), [*cohort.unused]) == (36, [f"{elsewhere}/PAT00000.h5"])
    projects.write_bag(elsewhere / "PAT00000.h5", [[0] * 12])
    assert cohort_digest(project, study) != before
    (problem,) = validate_cohort(project, study, False).problems
    assert f"data/bags/PAT00000.h5 and {elsewhere}/PAT00000.h5" in problem
    assert "differ" in cli(project.root, "export", "s", "--to", "clam", "--out", "out", status=1)
    (elsewhere / "PAT00000.h5").unlink()
    folders = ["--features", "data/bags", "--features", elsewhere]
    assert "36 of 36" in cli(project.root, "new", "n", "--table", "data/table.csv", *folders)
    draft = yaml.safe_load((project.root / "pipelines/n.yaml").read_text())
    assert draft["cohort"]["features"] == list(study.cohort.features)


@pytest.mark.long
def test_several_folders_give_the_scores_of_one(two_folders, tmp_path):
    write_bags(tmp_path / "one/data", 36)
    scores = []
    for project in (two_folders[0], write_study(tmp_path / "one", **QUICK)):
        run_stages(project, "report")
        scores.append(pd.read_csv(project.results("s") / "predictions.csv")[["patient", "score"]])
    pd.testing.assert_frame_equal(*scores)


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    """A study of one vector for each slide, with a second cohort."""
    root = tmp_path_factory.mktemp("vectors")
    write_bags(root / "data", 36, signal=20)
    write_bags(root / "new", 20, seed=1, signal=20, prefix="NEW").to_parquet(root / "new/t.parquet")
    shutil.copy(root / "new/bags/NEW00000.h5", root / "tiles.h5")
    for folder in ("data", "new"):
        resave(root / folder / "bags", [save_vector])
    project = write_study(root, split=QUICK["split"])
    run_stages(project, "report")
    return project


@pytest.mark.long
def test_slide_vectors_train_and_are_evaluated(vectors, tmp_path):
    cohort = {"table": "new/t.parquet", "patient": "patient", "features": "new/bags"}
    (tmp_path / "new.yaml").write_text(yaml.safe_dump({"cohort": cohort}))
    model = SavedModel(vectors.work("s") / "model")
    summary = evaluate(vectors, "s", model, tmp_path / "new.yaml", tmp_path / "out")
    assert summary["primary"]["value"] > 0.9


@pytest.mark.long
def test_tile_features_are_never_taken_for_slide_vectors(vectors, tmp_path):
    (row,) = model_of(vectors).predict(vectors.root / "tiles.h5").slides.itertuples()
    assert row.status == "failed"
    assert "its content is tile features, not one vector for the slide" in row.reason
    project = projects.copy_of(vectors, tmp_path)
    shutil.copy(project.root / "tiles.h5", project.root / "data/bags/PAT00003.h5")
    assert "PAT00003: its content is tile features" in cli(project.root, "check", "s", status=1)
