import weakref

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


def test_listing_every_case_keeps_no_bag_beyond_the_cache(blended):
    project, _ = blended
    cases = list(load_data(project, project.study("s"))[1].cases())
    bags = [weakref.ref(case.bags()[0]) for case in cases]
    dataset._bag.cache_clear()
    assert all(bag() is None for bag in bags)
