import pandas as pd
import pytest

from coverslip.mlops.pyfunc import SlideModel
from support import projects
from support.converted import section, write_ngff, write_ome, write_series
from support.slides import scene


@pytest.mark.long
def test_slides_that_are_folders_are_trained_on_and_scored(tmp_path, tiny_weights):
    (slides := tmp_path / "data/slides").mkdir(parents=True)
    rows = []
    for number in range(30):
        name = f"S{number}"
        if number % 3 == 0:
            listed = write_ngff(slides / f"{name}.ome.zarr", [section(number)]).name
        elif number % 3 == 1:
            listed = write_ome(slides / f"{name}.ome.tif", section(number)).stem
        else:
            listed = write_series(slides / name / "DICOM", number, "IM{:06}").parent.name
        rows.append((f"P{number}", listed, ["neg", "pos"][number % 2]))
    table = pd.DataFrame(rows, columns=["patient", "slide", "status"])
    table.to_csv(tmp_path / "data/table.csv", index=False)
    project = projects.write_study(
        tmp_path,
        cohort={"features": None, "site": None, "slides": "data/slides", "slide": "slide"},
        tiling={"mpp": 2, "tile_px": 32},
        encoder={"name": str(tiny_weights), "input_px": 32},
        split={"test_fraction": 0},
    )
    projects.run_stages(project, "evaluate")
    assert len(pd.read_csv(project.results("s") / "predictions.csv")) == 30

    given = [slides / name for name in ("S0.ome.zarr", "S1.ome.tif", "S2")]
    projects.model_of(project).predict(given, out=tmp_path / "scored")
    scored = pd.read_csv(tmp_path / "scored/predictions.csv")
    assert scored.iloc[:, 0].tolist() == ["S0", "S1", "S2"]
    assert scored["score"].notna().all()


def test_a_zarr_slide_is_served_as_its_tiff_is(trained, tmp_path):
    model = projects.model_of(trained("slide-label"))
    pixels = scene(mpp=2.0)[:384, :384]
    write_ngff(tmp_path / "served/a.ome.zarr", [pixels], mpp=2)
    write_ome(
        tmp_path / "served/a.ome.tif", pixels, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2}
    )
    write_ngff(tmp_path / "outside.zarr", [pixels], mpp=2)
    request = pd.DataFrame({"slide": ["a.ome.zarr", "a.ome.tif", "../outside.zarr"]})
    served = SlideModel(model, tmp_path / "served").predict(request)
    assert served["status"].tolist() == ["scored", "scored", "failed"]
    assert served["score"][0] == pytest.approx(served["score"][1], abs=0.01)
