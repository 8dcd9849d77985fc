import pytest

from support.projects import cli, model_of


@pytest.fixture
def model(two_versions):
    return model_of(two_versions)


@pytest.fixture
def predict(two_versions, tmp_path):
    def command(*arguments, version=2, status=0):
        options = ("--out", tmp_path / "out", "--version", version)
        return cli(two_versions.root, "predict", "s", *arguments, *options, status=status)

    return command
