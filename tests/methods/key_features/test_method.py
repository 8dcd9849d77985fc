import json

import coverslip
from support import projects
from support.projects import model_of


def test_imported_bags_stand_in_for_the_autoencoder(tmp_path):
    projects.write_bags(tmp_path / "data", 80)
    project = projects.write_study(
        tmp_path, projects.BAG_STUDY | {"method": "key-features", "model": {"features": 4}}
    )
    projects.run_stages(project, "report")
    assert json.loads((project.results("s") / "metrics.json").read_text())["primary"]["value"] > 0.9
    table = coverslip.predict(
        model_of(project), tmp_path / "data/bags/PAT00001.h5", tmp_path / "out"
    )
    assert table["predicted"][0] == "pos"
