import sys

import pytest

from support.projects import cli, shell


def test_help_and_plan_load_nothing_heavy(tmp_path):
    modules = "coverslip.cli.main, coverslip.pipeline.stages.plan, coverslip.methods.catalogue as c"
    code = f"import sys, {modules}; list(map(c.find_method, c.BUILT_IN)); print(*sys.modules)"
    loaded = set(shell(tmp_path, sys.executable, "-c", code).split())
    assert "coverslip.methods.slide_label" in loaded
    assert not loaded & {"numpy", "pandas", "torch", "mlflow", "ray"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "er"], "coverslip init"),
        (["embed", "nowhere", "--out", "o"], "nowhere does not exist"),
        (["embed", ".", "--out", "o"], "No slides in"),
        (["embed", ".", "--out", "o", "--mpp", "0"], "mpp"),
        (["embed", ".", "--out", "o", "--precision", "fp8"], "'fp32' or 'int8'"),
        (["embed", ".", "--out", "o", "--slide-mpp", "half"], "SLIDE_ID=0.5"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(tmp_path, arguments, message):
    assert message in cli(tmp_path, *arguments, status=1)
    assert not list(tmp_path.iterdir())
