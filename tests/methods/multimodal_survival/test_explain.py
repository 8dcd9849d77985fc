import numpy as np
import pytest

from coverslip.pipeline.data.loading import load_data


def test_attributions_are_complete(blended):
    project, model = blended
    predictor, data = model.predictor(), load_data(project, project.study("s"))[1]
    each = [predictor.predict(case).details.inputs for case in data.cases()]
    found = predictor.attribute({k: np.concatenate([own[k] for own in each]) for k in each[0]})
    assert np.abs(found.gap).sum() < 0.02 * np.abs(found.change).sum()
    assert sum(found.by_modality().values()) == pytest.approx(found.change - found.gap, abs=1e-4)
