"""One bag's features, saved as other tools save them."""

import h5py
import numpy as np
import torch

from coverslip.features.bags import read_features


def _hdf5(path, **arrays):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file.update(arrays)
        if "coords" in file:
            file["coords"].attrs["patch_size_level0"] = 256


def places(features):
    return 256 * np.column_stack(np.divmod(np.arange(len(features)), 4))


def _torch(path, value, **options):
    torch.save(value, path.with_suffix(".pt"), **options)


SAVERS = {
    "batch": lambda path, x: _hdf5(path, features=x[None], coords=places(x)[None]),
    "pooled": lambda path, x: _hdf5(path, features=x[:, :, None, None]),
    "npy": lambda path, x: np.save(path.with_suffix(".npy"), x),
    "npy, odd": lambda path, x: np.save(
        path.with_suffix(".npy"), np.asfortranarray(x, ">f8")[None]
    ),
    "pt": lambda path, x: _torch(path, torch.tensor(x, requires_grad=True)),
    "pt, array": _torch,
    "pt, dict": lambda path, x: _torch(
        path, {"features": torch.tensor(x), "coords": torch.tensor(places(x))}
    ),
}


def save_vector(path, features):
    """As TRIDENT saves a slide encoder's output: beside the coordinates of all the tiles."""
    _hdf5(path, features=features.mean(axis=0), coords=places(features))


def resave(folder, savers):
    """Replace a folder's bags, taking each of `savers` in turn."""
    for number, path in enumerate(sorted(folder.glob("*.h5"))):
        features = read_features(path)
        path.unlink()
        savers[number % len(savers)](path, features)
