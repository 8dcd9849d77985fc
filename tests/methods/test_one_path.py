"""What is gated is what is served: every way to score gives the evaluation's answer."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from starlette.testclient import TestClient

import coverslip
from coverslip.methods.catalogue import BUILT_IN
from coverslip.mlops.serving import scoring_app
from support import projects
from support.studies import POLICY, write_survival

ABOUT_THE_RUN = {"slide", "patient", "status", "tiles", "slides", "model", "simulated", "reason"}


def evaluated(project, count):
    table = coverslip.load_results("s", project.root).predictions
    return table[table["fold"] == "test"].head(count).reset_index(drop=True)


def over_http(model, files, table, mpp):
    """Each patient's row of the table goes with their slide, as `facts`."""
    records = []
    for file, row in zip(files, table.to_dict("records"), strict=True):
        known = {key: value for key, value in row.items() if pd.notna(value)}
        facts = {k if k.endswith("_rna") else f"clinical:{k}": v for k, v in known.items()}
        records.append({"slide": file.name, "patient": row["patient"], "facts": json.dumps(facts)})
    records = [record | {"mpp": mpp} for record in records] if mpp else records
    client = TestClient(scoring_app(lambda: model, files[0].parent), "http://127.0.0.1")
    answer = client.post("/invocations", json={"dataframe_records": records})
    return pd.DataFrame(answer.json()["predictions"])


def served(project, files, table, folder):
    """The same patients, by each route. Only HTTP cannot be made to score an unfamiliar one."""
    table.to_csv(path := folder / "table.csv", index=False)
    model, out = coverslip.load_model("s", "latest", project.root), folder / "out"
    options = ["--version", "latest", "--table", path, "--allow-unfamiliar", "--out", out]
    mpp = project.study("s").cohort.mpp
    projects.cli(project.root, "predict", "s", *files, *options, "--slide-mpp", mpp or 1)
    found = model.predict(files, table=path, slide_mpp=mpp, allow_unfamiliar=True)
    name, python = (
        ("patients", found.patients) if len(found.patients) else ("predictions", found.slides)
    )
    command = pd.read_csv(out / f"{name}.csv")
    return {"command": command, "Python": python, "HTTP": over_http(model, files, table, mpp)}


def assert_agree(held_out, routes):
    for route, table in routes.items():
        wanted = held_out
        if route == "HTTP":
            withheld = held_out["unfamiliar"].astype(bool) | held_out["score"].isna()
            assert table["score"].isna().tolist() == withheld.tolist()
            wanted, table = held_out[~withheld], table[~withheld]
        columns = set(table) & set(wanted) - ABOUT_THE_RUN
        assert len(wanted) and "score" in columns and len(columns) >= 4
        # A new slide's reason may go on to notes on its file, which `check` gives for a cohort.
        if "tile" not in wanted:  # only the table of held-out tiles has no reasons
            assert all(
                map(str.startswith, table["reason"].fillna(""), wanted["reason"], strict=True)
            )
        for name in columns:
            ours, theirs = (side[name].replace("", None).dropna() for side in (table, wanted))
            assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-5), (route, name)


@pytest.mark.parametrize("method", [name for name in BUILT_IN if name != "tile-label"])
def test_every_route_gives_a_held_out_patient_their_evaluated_result(method, trained, tmp_path):
    project = trained(method)
    held_out, path = evaluated(project, 3), project.root / "data/table.csv"
    table = held_out[["patient"]]
    table = table.merge(pd.read_csv(path)) if path.exists() else table
    files = [project.root / f"data/slides/{name}.tiff" for name in table["patient"]]
    assert_agree(held_out, served(project, files, table, tmp_path))


def test_a_slide_made_of_one_held_out_tile_gets_that_tiles_result(trained, tmp_path):
    project = trained("tile-label")
    held_out, files = evaluated(project, 3), []
    for number, name in enumerate(held_out["tile"]):
        tile = np.array(Image.open(project.root / "data/tiles" / name))
        files.append(tmp_path / f"PAT{number}.tiff")
        size = {"resolution": (5000, 5000), "resolutionunit": "centimeter"}  # 2 µm
        tifffile.imwrite(files[-1], np.tile(tile, (8, 8, 1)), tile=(256, 256), **size)
    table = pd.DataFrame({"patient": [file.stem for file in files]})
    assert_agree(held_out, served(project, files, table, tmp_path))


def with_gaps(root, **changes):
    """A study of bags in which every third patient's age is unknown."""
    study, path = write_survival(root, 150), root / "data/table.csv"
    table = pd.read_csv(path)
    table["age"] = (table["age"] - table["days"] / 100).round().mask(table.index % 3 == 0)
    table.to_csv(path, index=False)
    project = projects.write_study(root, study, split={"folds": 0, "test_fraction": 0.3}, **changes)
    (root / "registry/s").mkdir(parents=True)
    (root / "registry/s/policy.yaml").write_text(POLICY)
    projects.commit(root)
    projects.run_stages(project)
    held_out = evaluated(project, 12)
    table = held_out[["patient"]].merge(table)
    assert 0 < table["age"].isna().sum() < len(table)
    files = [root / f"data/bags/{name}.h5" for name in table["patient"]]
    return held_out, served(project, files, table, root), table["age"].isna()


def test_a_patient_without_clinical_values_is_evaluated_on_what_they_have(tmp_path):
    held_out, routes, ageless = with_gaps(tmp_path, model={"clinical": True})
    assert_agree(held_out, routes)
    assert (held_out["based_on"] == "slides and omics").tolist() == ageless.tolist()


def test_a_patient_whom_the_model_declines_counts_against_it(tmp_path):
    changes = {"method": "key-features", "omics": None, "model": {"features": 4, "clinical": True}}
    held_out, routes, ageless = with_gaps(tmp_path, **changes)
    assert_agree(held_out, routes)
    assert held_out["score"].isna().tolist() == ageless.tolist()
    results = coverslip.load_results("s", tmp_path)
    assert "got no score. With those as wrong" in results.headline
    assert not results.verdict.passed


def test_evaluate_calls_unfamiliar_the_patients_that_predict_withholds(tmp_path):
    projects.write_bags(tmp_path / "data", 90)
    project = projects.write_study(tmp_path)
    projects.commit(tmp_path)
    projects.run_stages(project, "register")
    other, rng = tmp_path / "other", np.random.default_rng(0)
    table = projects.write_bags(other, 24, seed=1, prefix="NEW")
    table = table.assign(slide=table["patient"])
    # A second slide each: usual, or so small that pooling would hide how odd it is.
    for number, patient in enumerate(table["patient"]):
        features = rng.normal(size=(15, 12)) if number % 3 else rng.normal(0, 3, (1, 12))
        projects.write_bag(other / f"bags/{patient}b.h5", features, 256)
    pd.concat([table, table.assign(slide=table["slide"] + "b")]).to_csv(other / "table.csv")
    cohort = {
        "table": "other/table.csv",
        "patient": "patient",
        "slide": "slide",
        "features": "other/bags",
    }
    (tmp_path / "other.yaml").write_text(json.dumps({"cohort": cohort}))
    projects.cli(tmp_path, "evaluate", "s", "other.yaml", "--version", 1, "--out", "validation")
    flagged = pd.read_csv(tmp_path / "validation/predictions.csv")["unfamiliar"]
    model = coverslip.load_model("s", 1, tmp_path)
    status = model.predict(other / "bags", table=other / "table.csv").patients["status"]
    assert flagged.tolist() == (status == "not evaluable").tolist()
    assert flagged[::3].all() and not flagged.all()
