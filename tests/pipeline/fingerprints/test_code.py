import importlib
import shutil
from pathlib import Path

import pytest

from coverslip.methods.catalogue import BUILT_IN, find_method
from coverslip.pipeline.fingerprints import code

EXAMPLE = Path(__file__).parents[3] / "examples/bag-logistic/bag_logistic.py"
FILES = {
    "bag_logistic.py": EXAMPLE.read_text() + "import json, lab_tools\n",
    "lab_tools.py": "",
    "lab/__init__.py": "",
    "lab/method.py": "from . import network\n",
    "lab/network.py": "def build():\n    from .layers.gated import Gate\n",
    "lab/layers/gated.py": "import lab_tools, numpy\n",
    "lab/widths.json": "",
    "lab/texture_analysis.py": "",
}


@pytest.mark.parametrize(
    ("module", "edited", "retrains"),
    [
        ("bag_logistic", "bag_logistic.py", True),
        ("bag_logistic", "lab_tools.py", True),
        ("bag_logistic", "lab/method.py", False),
        *(("lab.method", name, True) for name in list(FILES)[1:]),
    ],
)
def test_an_edit_of_another_packages_method_is_seen(
    tmp_path, monkeypatch, module, edited, retrains
):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def hashed():
        importlib.invalidate_caches()
        code._other_package.cache_clear()
        return code.code_digest([f"{module}.Method"])

    before = hashed()
    (tmp_path / edited).write_text(FILES[edited] + "PENALTY = 2\n")
    assert (hashed() != before) == retrains


SOURCE = Path(code.__file__).parents[2]
ADAMW = ("nets/training.py", "torch.optim.AdamW", "torch.optim.Adam")


@pytest.fixture
def after_edit(tmp_path, monkeypatch):
    """Names the methods whose training, or other member, has a new hash after an edit."""
    copy = shutil.copytree(SOURCE, tmp_path / "coverslip", ignore=shutil.ignore_patterns("*.pyc"))

    def hashes(member):
        code._module.cache_clear()
        return {name: code.method_code(find_method(name), member) for name in BUILT_IN}

    def edit(name, old, new, member="fit"):
        monkeypatch.setattr(code, "_SOURCE", tmp_path)
        before, text = hashes(member), (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new))
        return {method for method, own in hashes(member).items() if own != before[method]}

    yield edit
    code._module.cache_clear()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("__init__.py", '__version__ = "', '__version__ = "1'),
        ("cohort/dates.py", "DateOrder =", "# a comment\nDateOrder ="),
        ("cohort/dates.py", "2004", "2008"),
        ("nets/training.py", "def train(", "def unused():\n    return 1\n\n# why\ndef train("),
        ("methods/shared/holdout.py", "Add some.", "Add a few."),
        ("methods/slide_label/method.py", "tile score shows", "score of a tile shows"),
        ("methods/slide_label/predictor.py", '"attention"', '"weights"'),
        ("methods/nodal_burden/predictor.py", "_HEATMAP_UM = 32", "_HEATMAP_UM = 16"),
        ("contract/dataset.py", '"""Keep these patients alone."""', '"""Keep some."""'),
        ("reports/overlays.py", "255", "254"),
        ("mlops/gate/policy.py", "Field(40", "Field(50"),
    ],
)
def test_an_edit_that_cannot_change_a_network_retrains_none(after_edit, name, old, new):
    assert after_edit(name, old, new) == set()


@pytest.mark.parametrize(
    ("name", "old", "new", "retrained"),
    [
        (*ADAMW, set(BUILT_IN)),
        ("nets/training.py", "def train(", "torch.set_num_threads(1)\ndef train(", set(BUILT_IN)),
        ("contract/parts.py", "    seed: int\n", "    first: int\n    seed: int\n", set(BUILT_IN)),
        ("nets/unet.py", "from torch import", "from numpy import", {"nodal-burden"}),
        ("cohort/splits.py", "shuffle=True", "shuffle=False", set(BUILT_IN) - {"slide-label"}),
        ("stats/ridge.py", "0.01 *", "0.02 *", {"slide-label", "multimodal-survival"}),
        ("stats/regression.py", "(1 - level) / 2", "(1 - level)", {"slide-label"}),
        ("nets/unet.py", "torch.cat", "torch.stack", {"nodal-burden"}),
        ("stats/quantiles.py", "(0, 1, 33)", "(0, 1, 17)", {"multimodal-survival"}),
        ("methods/cell_detection/finder.py", ".clip(-1, 1)", "", {"cell-detection", "pdl1-tps"}),
    ],
)
def test_an_edit_retrains_the_methods_that_run_it(after_edit, name, old, new, retrained):
    assert after_edit(name, old, new) == retrained


def test_how_slides_are_read_recuts_patches(after_edit):
    recut = after_edit("slides/reading.py", "normalise(tile, matrix)", "tile", "extract_patches")
    assert recut == set(BUILT_IN) - {"slide-label", "multimodal-survival"}
