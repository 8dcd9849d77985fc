"""New bags to score with the `two_versions` project, and what `predict` writes of them."""

import h5py
import numpy as np
import pandas as pd

from support.projects import write_bag


def write_uni_bag(path, positive=False, seed=0, shift=0, **attributes):
    features = np.random.default_rng([seed, 99]).normal(size=(15, 12)) + shift
    features[:2, :3] += 4 * positive
    write_bag(path, features, 256)
    with h5py.File(path, "a") as file:
        file["features"].attrs.update(attributes or {"encoder": "uni_v1"})
    return path


def read_output(tmp_path, name="predictions"):
    return pd.read_csv(tmp_path / f"out/{name}.csv", index_col=0, dtype={"slide": str})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
