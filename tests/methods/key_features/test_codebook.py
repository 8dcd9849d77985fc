import numpy as np
import pytest

from coverslip.contract.parts import Part
from coverslip.contract.slide_input import SlideInput
from coverslip.features.store import SlideJob
from coverslip.methods.key_features.codebook import Codebook
from coverslip.slides.discovery import SlideFile
from support import projects


def test_a_tile_is_shared_among_near_features_unless_the_model_has_no_reach(tmp_path):
    bag = projects.write_bag(tmp_path / "a.h5", [[0], [0], [0.9]])
    slide = SlideInput(SlideJob(SlideFile("a", bag), "", bag=bag))
    arrays = {"mean": np.zeros(1), "spread": np.ones(1), "centres": np.array([[0.0], [2], [50]])}

    def counts(**more):
        book = Codebook({"low": Part(), "high": Part(), "features": Part(arrays | more)})
        return book.assign(slide, 9).counts

    assert counts().tolist() == [3, 0, 0]
    shared = 2 / (1 + np.exp(4)) + 1 / (1 + np.exp(1.21 - 0.81))
    assert counts(reach=np.array(1.0)) == pytest.approx([3 - shared, shared, 0])
