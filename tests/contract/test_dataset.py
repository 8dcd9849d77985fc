import numpy as np

from coverslip.contract import dataset
from coverslip.pipeline.data.loading import load_data


def test_a_large_cohort_is_sampled_from_disk(blended, monkeypatch):
    project, _ = blended
    data = load_data(project, project.study("s"))[1]
    stored = data.bag("PAT00003")
    monkeypatch.setattr(dataset, "_BAG_CACHE_BYTES", 0)
    monkeypatch.setattr(dataset, "_bag", None)
    assert (data.sample("PAT00003", 16, np.random.default_rng(0)) == stored).all()
