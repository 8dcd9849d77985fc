import numpy as np
import pandas as pd

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import Part, PartSpec
from coverslip.core.settings import Settings
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.training.trainer import Trainer


class ThreePartSettings(Settings):
    coarse: int = 1
    fine: int = 1
    other: int = 1
    rule: int = 1


class ThreeParts(Method):
    name = "three-parts"
    load_predictor = None

    def __init__(self):
        self.fitted = []

    def setup(self, settings, outcome, inputs, tiling):
        parts = {
            "coarse": PartSpec(("coarse",)),
            "fine": PartSpec(("fine",), after=("coarse",)),
            "other": PartSpec(("other",)),
        }
        return Setup(parts)

    def fit(self, part, data, settings, context):
        self.fitted.append(part)
        earlier = sum(p.arrays["value"] for p in context.earlier.values())
        return Part({"value": np.array([getattr(settings, part)]) + 10 * earlier})


def test_a_change_refits_only_the_parts_that_depend_on_it(tmp_path):
    method = ThreeParts()
    units = pd.DataFrame({"patient": ["a", "b"], "label": ["x", "y"]})
    data = Dataset(units, [], ClassOutcome(classes=("x", "y")))

    def refitted(data=data, code="", **changes):
        method.fitted.clear()
        fitted = Trainer(method, 0, tmp_path, code).fit(data, ThreePartSettings(**changes))
        assert fitted.parts["fine"].arrays["value"] == changes.get("fine", 1) + 10 * changes.get(
            "coarse", 1
        )
        return method.fitted

    assert refitted() == ["coarse", "fine", "other"]
    assert refitted(rule=2) == []
    assert refitted(fine=2) == ["fine"]
    assert refitted(coarse=2) == ["coarse", "fine"]
    assert len(refitted(data.of(["a"]))) == len(refitted(code="new")) == 3
