import importlib
from pathlib import Path

import pytest

from coverslip.pipeline.fingerprints import code

EXAMPLE = Path(__file__).parents[2] / "examples/bag-logistic/bag_logistic.py"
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
        return code.code_digest([module], drawing=False)

    before = hashed()
    (tmp_path / edited).write_text(FILES[edited] + "PENALTY = 2\n")
    assert (hashed() != before) == retrains
