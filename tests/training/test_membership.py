import json
import shutil

import pytest

import coverslip
from coverslip.inference.model import Model
from support.batches import contents, write_uni_bag
from support.projects import model_of


def test_no_id_can_be_tested_with_a_models_files_alone(two_versions, tmp_path):
    model = model_of(two_versions)
    registered = next(two_versions.root.glob("mlartifacts/s/models/*/artifacts"))
    files = b"".join(contents(registered).values())
    assert b"safetensors" in files
    assert not any(name.encode() in files for name in model.members("test", "train"))
    alone = Model(shutil.copytree(model.folder, tmp_path / "model"))
    assert (
        coverslip.predict(alone, write_uni_bag(tmp_path / "in/a.h5"), tmp_path / "out")["score"]
        .notna()
        .all()
    )
    record = json.loads((two_versions.work("s") / "seen.json").read_text())
    (tmp_path / "seen.json").write_text(json.dumps(record | {"salt": "guessed"}))
    with pytest.raises(coverslip.CoverslipError, match="missing or changed"):
        alone.members("test", "train")
