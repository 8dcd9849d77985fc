import os
from pathlib import Path

import pytest
from hypothesis import settings

import coverslip  # noqa: F401  (switches telemetry off before any library loads)

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # workers already fill the cores


@pytest.fixture(scope="session")
def real_data():
    if "COVERSLIP_DATA" not in os.environ:
        pytest.skip("COVERSLIP_DATA is not set")
    return Path(os.environ["COVERSLIP_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    from support.networks import save_tiny

    return save_tiny(tmp_path_factory.mktemp("weights") / "tiny")


@pytest.fixture(scope="session")
def tiny(tiny_weights):
    from coverslip.features.recipe import EncoderSettings

    return EncoderSettings(name=str(tiny_weights), input_px=64)
