import os
import shutil

import filelock
import pytest

from coverslip.pipeline.project import Project
from support import projects
from support.studies import POLICY, STUDIES


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_weights):
    """Each method's small study, run through every stage once for all workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def project_of(method):
        root = base / f"trained-{method}"
        with filelock.FileLock(base / f"{method}.lock"):
            if not root.exists():
                project = STUDIES[method](root, shutil.copytree(tiny_weights, root / "weights"))
                (root / "registry/s").mkdir(parents=True)
                (root / "registry/s/policy.yaml").write_text(POLICY)
                projects.commit(root)
                projects.run_stages(project)
        return Project(root)

    return project_of
