import pandas as pd
from PIL import Image

from support import projects


def test_a_region_is_explained_if_it_lies_within_the_slide(trained, tmp_path):
    project = trained("receptor-status")
    patient = pd.read_csv(project.results("s") / "predictions.csv")["patient"][0]
    slide = project.root / f"data/slides/{patient}.tiff"
    command = [
        "explain",
        "s",
        slide,
        "--version",
        1,
        "--out",
        tmp_path / "region",
        "--region",
        10,
        20,
    ]
    projects.cli(project.root, *command, 60, 30)
    assert Image.open(next((tmp_path / "region").glob("*.png"))).size == (3 * (64 + 8), 32)
    assert "within the slide's 160 by 128" in projects.cli(
        project.root, *command, 600, 30, status=1
    )
