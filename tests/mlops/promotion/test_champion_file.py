import yaml

from support.registry import predict_with_champion


def test_a_champion_without_its_history_is_refused(project):
    path = project.registry("s") / "champion.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"champion": "0" * 32}))
    assert "--propose" in predict_with_champion(project, status=1)
