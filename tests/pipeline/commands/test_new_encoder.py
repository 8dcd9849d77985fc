import pytest
import yaml

from coverslip.pipeline.commands import new_encoder
from support import projects
from support.studies import write_patchworks, write_table


@pytest.mark.parametrize(
    ("gpu_bytes", "shared", "chosen", "offered"),
    [
        (16e9, "", {"name": "midnight"}, True),
        (4e9, "", None, True),
        (0, "", None, True),
        (16e9, "encoder: {name: uni}", None, False),
    ],
)
def test_a_pathology_encoder_is_drafted_where_a_gpu_can_run_it(
    tmp_path, monkeypatch, gpu_bytes, shared, chosen, offered
):
    monkeypatch.setattr(new_encoder, "_gpu_bytes", lambda: gpu_bytes)
    write_table(tmp_path, write_patchworks(tmp_path, 6))
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "params.yaml").write_text(f"studies: []\n{shared}")
    projects.cli(tmp_path, "new", "s", "--table", "data/table.csv", "--slides", "data/slides")
    text = (tmp_path / "pipelines/s.yaml").read_text()
    assert yaml.safe_load(text).get("encoder") == chosen
    assert ("MIT licence" in text and "GB download" in text) == offered
