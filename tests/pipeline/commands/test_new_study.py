import re

import numpy as np
import pandas as pd
import pytest
import yaml

from support import projects


def drafted(root, *options):
    (root / "pipelines").mkdir(exist_ok=True)
    (root / "params.yaml").write_text("studies: []")
    said = projects.cli(root, "new", "s", *options)
    return said, root / "pipelines/s.yaml"


@pytest.mark.parametrize("listed", [False, True])
def test_a_draft_runs_once_its_outcome_is_chosen(tmp_path, listed):
    table = projects.write_bags(tmp_path / "data")
    for path in list(tmp_path.glob("data/bags/*")):
        path.rename(path.with_stem(path.stem[::-1] if listed else f"{path.stem}_HE.1"))
    table = table.rename(columns={"site": "Hospital", "patient": "Case no", "status": "ER: #1"})
    table = table.assign(scan=table["Case no"].str[::-1] + ".svs") if listed else table
    table = table.assign(dead=[0, 1] * 30, months=range(60))
    (tmp_path / "data/t.csv").write_text("Our cases\n\n" + table.to_csv(sep=";"))
    said, path = drafted(tmp_path, "--table", "data/t.csv", "--slides", "data/bags")
    assert "60 of 60 files match" in said
    given = yaml.safe_load(text := path.read_text())
    assert (given["cohort"]["patient"], given["cohort"]["site"]) == ("Case no", "Hospital")
    assert "outcome" not in given
    assert "happened: [???]" in text
    assert "PAT0" not in text
    path.write_text(text.replace("# outcome: {", "outcome: {", 1))
    assert "60 of 60 patients can run" in projects.cli(tmp_path, "check", "s")
    assert "there already" in projects.cli(
        tmp_path, "new", "s", "--table", "data/t.csv", "--slides", "data/bags", status=1
    )


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [
        ({"record_id": "person"}, "record_id"),
        ({"id": "row", "patient_id": "person"}, "patient_id"),
        ({"case_id": "row", "MRN": "person"}, "MRN"),
        ({"id": "row", "who": "person"}, None),
        ({"record_id": "row", "hospital_number": "person"}, None),
        ({"case_id": "row", "Patient Name": "text"}, None),
        ({"case_id": "row", "UR": "text"}, None),
    ],
)
def test_the_patients_column_is_chosen_only_where_it_is_sure(tmp_path, columns, chosen):
    table = projects.write_bags(tmp_path / "data").rename(columns={"patient": "slide_id"})
    kinds = {"row": range(1, 61), "person": [100 + number % 30 for number in range(60)]}
    kinds["text"] = [f"U{number}" for number in kinds["person"]]
    table.assign(**{name: kinds[kind] for name, kind in columns.items()}).to_csv(tmp_path / "t.csv")
    options = ("--table", "t.csv", "--slides", "data/bags")
    if chosen:
        cohort = yaml.safe_load(drafted(tmp_path, *options)[1].read_text())["cohort"]
        assert (cohort["patient"], cohort["slide"]) == (chosen, "slide_id")
    else:
        projects.write_study(tmp_path, name="other")
        assert "Give it as --patient" in projects.cli(tmp_path, "new", "s", *options, status=1)
        assert not (tmp_path / "pipelines/s.yaml").exists()


def test_numbers_and_mutations_are_offered_even_behind_hundreds_of_genes(tmp_path):
    table, rng = projects.write_bags(tmp_path / "data"), np.random.default_rng(0)
    genes = pd.DataFrame(rng.normal(size=(60, 600))).add_suffix("_rnaseq")
    mutations = pd.DataFrame(rng.integers(2, size=(60, 2)), columns=["TP53_mut", "KRAS_mut"])
    table = table.assign(dead=[0, 1] * 30, months=rng.random(60))
    pd.concat([table, genes, mutations], axis=1).to_csv(tmp_path / "t.csv")
    _, path = drafted(tmp_path, "--table", "t.csv", "--slides", "data/bags")
    offered = [yaml.safe_load(line) for line in re.findall(r"# outcome: ({.*)", path.read_text())]
    assert {"column": "age", "continuous": True} in offered
    assert {"column": "TP53_mut", "classes": ["0", "1"]} in offered
    assert {"column": "*_mut"} in offered
    assert "months" not in [own["column"] for own in offered]
