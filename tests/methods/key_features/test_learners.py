import numpy as np
import pytest
from sklearn.svm import SVC

from coverslip.methods.key_features import learners


def test_a_stored_svm_decides_as_scikit_learns():
    x = np.random.default_rng(0).normal(size=(60, 4))
    positive = x[:, 0] * x[:, 1] > 0
    theirs = SVC(gamma=0.125, class_weight="balanced").fit(x, positive).decision_function(x)
    assert learners._decision(
        learners._fit("svm", 1, x, positive, np.ones(60)), x
    ) == pytest.approx(theirs)
