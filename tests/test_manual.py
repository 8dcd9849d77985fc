"""The docs' commands and study files, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from coverslip.demo import simulate
from support.projects import cli, shell, write_study
from support.slides import write_scene

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def write_cohort(folder, first, count):
    """Returns the rows of a table."""
    rows = []
    for number in range(first, first + count):
        write_scene(folder / f"S{number}.tiff", number, 5 * (number % 2), mpp=4.0)
        rows.append(
            (f"P{number}", f"S{number}", "AB"[number % 4 // 2], 50 + number % 7, number % 2)
        )
    return pd.DataFrame(rows, columns=["patient_id", "slide_id", "hospital", "age", "er_status"])


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, tiny_weights):
    """The project, and a function that puts this test's folder in place of /mnt."""
    base = tmp_path_factory.mktemp("manual")
    root = base / "my-project"
    identity = {
        f"GIT_{who}_{what}": "tester"
        for who in ("AUTHOR", "COMMITTER")
        for what in ("NAME", "EMAIL")
    }

    def local(text):
        return text.replace("/mnt/", f"{base}/")

    def run(folder, block):
        return shell(folder, "bash", "-ec", local(block).replace("coverslip ui\n", ""), **identity)

    start, draft, *rest = blocks("tutorial.md", "sh")
    run(base, start)
    table = write_cohort(base / "nas/breast", 0, 44)
    table["er_status"] = table["er_status"].map({0: "Negative", 1: "Positive"})
    table.to_csv(root / "data/clinical.csv", index=False)
    write_cohort(base / "nas/new-slides", 50, 2)
    assert "44 of 44 files match" in run(root, draft)
    (root / "pipelines/er.yaml").write_text(local(*blocks("tutorial.md", "yaml")))
    small = {"tiling": {"mpp": 4, "tile_px": 32}, "split": {"folds": 2}}
    small["encoder"] = {"name": str(tiny_weights), "input_px": 32}
    (root / "params.yaml").write_text(yaml.safe_dump({"studies": ["er"], **small}))
    return root, local, "".join(run(root, block) for block in rest)


def test_the_tutorial_ends_with_a_champion_scores_and_a_second_version(tutorial):
    root, _, printed = tutorial
    assert "er/1 is the champion" in printed
    assert re.search(r"model\.architecture +auto +mean", printed)
    assert pd.read_csv(root / "scored/predictions.csv")["model"].tolist() == ["er/1"] * 2


def test_the_other_pages_commands_run_on_the_tutorials_project(tutorial, monkeypatch):
    root, local, _ = tutorial
    other = write_cohort(root.parent / "other/slides", 60, 12)
    other = other.assign(ER=other["er_status"].map({0: "neg", 1: "pos"}))
    other.rename(columns={"patient_id": "id", "slide_id": "file"}).to_csv(
        root.parent / "other/clinical.csv"
    )
    (root / "other.yaml").write_text(local(blocks("scoring.md", "yaml")[-1]))
    shutil.copytree(root.parent / "nas/new-slides", root / "new-slides")
    write_scene(root / "slides/one.tiff", mpp=1.0)
    for page in ("scoring.md", "slides.md", "other-tools.md", "registry.md"):
        for line in re.findall(r"^coverslip (?!serve)(.*)", "".join(blocks(page, "sh")), re.M):
            cli(root, *shlex.split(line))
    for made in (
        "validation/report.html",
        "for-stamp/*/one.h5",
        "for-clam/pt_files/S0.pt",
        "er-*.yaml",
    ):
        assert list(root.glob(made)), made
    monkeypatch.chdir(root.parent)
    shutil.copytree(root / "new-slides", "new-slides")
    exec(blocks("scoring.md", "python")[0], names := {})
    assert len(names["table"]) == 2


def test_the_api_pages_examples_run_on_the_tutorials_project(tutorial, monkeypatch):
    root, names = tutorial[0], {}
    shutil.copytree(root.parent / "nas/new-slides", root / "new-slides", dirs_exist_ok=True)
    monkeypatch.chdir(root)
    before = set(root.iterdir())
    exec("".join(blocks("api.md", "python")), names)
    assert set(root.iterdir()) == before
    assert names["checked"].passed and names["verdict"].passed
    assert repr(names["checked"]) == "44 patients can run; 0 are left out."
    assert len(names["results"].predictions) == 44
    assert repr(names["model"]).startswith("<Model er/1")
    scores = pd.read_csv(root / "scored/predictions.csv")["score"].tolist()
    assert names["found"].patients["score"].tolist() == pytest.approx(scores, nan_ok=True)
    assert names["vectors"].index.tolist() == ["S50", "S51"]
    assert names["vectors"].notna().all(axis=None)


# For each method's page: the simulated cohort, and how its table becomes the page's.
PAGES = {
    "pdl1-tps": ("pdl1", lambda t: t.assign(slide=t["patient"])),
    "nodal-burden": (
        "nodes",
        lambda t: t.assign(
            t_stage="T2",
            first_report=t["original_reading"],
            second_report=t["positive_nodes"],
            died=t["event"],
        ),
    ),
    "receptor-status": (
        "receptor",
        lambda t: t.assign(slide=t["patient"], grade=[f"G{1 + n % 3}" for n in range(len(t))]),
    ),
    "key-features": (
        "prostate",
        lambda t: t.assign(
            days_to_recurrence=[300, 3000] * (len(t) // 2), recurred=["yes", "no"] * (len(t) // 2)
        ),
    ),
}


@pytest.mark.parametrize("method", PAGES)
def test_a_methods_study_file_passes_check(tmp_path, method):
    (cohort, converted), text = PAGES[method], blocks(f"methods/{method}.md", "yaml")[0]
    study, made = yaml.safe_load(text), tmp_path / "made"
    simulate(made, cohort, 24)
    for folder in ("data", "pipelines"):
        (tmp_path / folder).mkdir()
    table = converted(pd.read_csv(made / "clinical.csv"))
    table.to_csv(tmp_path / study["cohort"]["table"], index=False)
    (made / "slides").rename(tmp_path / study["cohort"]["slides"])
    if "annotations" in study:
        (made / "labels").rename(tmp_path / study["annotations"]["folder"])
    (tmp_path / "pipelines/s.yaml").write_text(text)
    coarse = "\ntiling: {mpp: 2}" * (cohort == "nodes")  # as these slides are simulated
    (tmp_path / "params.yaml").write_text("studies: [s]" + coarse)
    assert "24 of 24 patients can run" in cli(tmp_path, "check", "s")


def test_the_survival_pages_study_file_runs_on_tcga(real_data, tmp_path):
    for name, source in {
        "blca.csv.zip": "omics/blca.csv.zip",
        "features": "features",
        "splits": "splits/official",
    }.items():
        (tmp_path / "data").mkdir(exist_ok=True)
        (tmp_path / "data" / name).symlink_to(real_data / "tcga" / source)
    write_study(tmp_path, yaml.safe_load(*blocks("methods/multimodal-survival.md", "yaml")))
    assert "371 of" in cli(tmp_path, "check", "s")
