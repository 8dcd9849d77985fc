import re
import shutil
import subprocess

import pytest
import yaml

from support.projects import CHECKOUT


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflows_pass_actionlint():
    workflows = sorted((CHECKOUT / ".github/workflows").iterdir())
    done = subprocess.run(["actionlint", *workflows], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_promotion_workflow_is_closed_to_forks_and_interpolates_nothing_into_a_shell():
    text = (CHECKOUT / ".github/workflows/promote.yml").read_text()
    (job,) = yaml.safe_load(text)["jobs"].values()
    assert "head.repo.full_name == github.repository" in job["if"]
    assert "pull_request_target" not in text
    assert not any(re.search(r"\$\{\{", step.get("run", "")) for step in job["steps"])
