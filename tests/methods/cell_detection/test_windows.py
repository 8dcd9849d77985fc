import shapely

from coverslip.demo.writing import write_labels
from coverslip.pipeline.data.loading import load_data
from coverslip.slides import shapes
from support import projects, studies


def test_only_annotated_regions_count_and_a_predictor_sees_none_of_their_labels(
    tmp_path, tiny_weights
):
    project = studies.cell_detection(tmp_path, tiny_weights)
    labels = tmp_path / "data/labels"
    write_labels(
        labels / "PAT00000.geojson", shapes.shape_table([shapely.box(0, 0, 64, 64)], "ROI"), 1
    )
    (labels / "PAT00001.csv").unlink()
    projects.run_stages(project, "tile")
    cohort, data = load_data(project, project.study("s"))
    patient = data.of(["PAT00000"])
    windows = patient.patch_set("cells")
    assert len(windows.labels_of_slide("cells", 0)) == 16
    assert cohort.left_out == {"PAT00001": "no annotations"}
    assert "48 marked cells lie in no region, and are not used." in cohort.notes
    (case,) = patient.cases()
    assert set(case.slides[0].patches("cells")) == {"pixels", "origins", "valid"}  # no label
