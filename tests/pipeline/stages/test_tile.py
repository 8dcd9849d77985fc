import yaml

from support import projects, studies


def test_a_studys_tissue_outlines_recut_their_slides(tmp_path, tiny_weights):
    studies.write_table(tmp_path, studies.write_patchworks(tmp_path, 30))
    first = min(tmp_path.glob("data/slides/*"))
    (tmp_path / "tissue").mkdir()
    (tmp_path / f"tissue/{first.name}.geojson").write_text("[]")
    project = projects.write_study(
        tmp_path,
        cohort={"features": None, "slides": "data/slides", "tissue": "tissue"},
        tiling={"mpp": 2, "tile_px": 32},
        split={"test_fraction": 0},
    )
    projects.run_stages(project, "tile")
    slides = yaml.safe_load((project.work("s") / "tiles/index.json").read_text())["slides"]
    assert [name for name, own in slides.items() if not own["tiles"]] == [first.stem]
