import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from coverslip.features.bag_discovery import find_bags
from coverslip.features.bags import bag_info, read_features, read_grid, sample_features
from coverslip.slides.discovery import SlideFile
from coverslip.slides.source import SlideError
from support.bags import SAVERS, places, save_vector

FEATURES = np.random.default_rng(0).normal(size=(40, 6)).astype("f4")


@pytest.mark.parametrize("kind", SAVERS)
def test_every_form_gives_the_same_tiles(tmp_path, kind):
    SAVERS[kind](tmp_path / "a", FEATURES)
    (path,) = tmp_path.iterdir()
    info, found = bag_info(path), read_features(path)
    assert (info.tiles, info.width, info.origin) == (40, 6, {})
    assert np.array_equal(torch.from_numpy(found), FEATURES)
    assert np.array_equal(sample_features([path], 99, np.random.default_rng(0)), FEATURES)
    if kind in ("batch", "pt, dict"):
        grid = read_grid(path, SlideFile("a", path, tile_size=256))
        assert np.array_equal(grid.coords, places(FEATURES))
    else:
        with pytest.raises(SlideError, match="a heatmap needs `coords`"):
            read_grid(path)


def test_bfloat16_and_a_recompressed_file_keep_their_values(tmp_path):
    tensor = torch.tensor(FEATURES).bfloat16()
    torch.save(tensor, tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as stored,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in stored.namelist():
            packed.writestr(name, stored.read(name))
    for name in ("a.pt", "b.pt"):
        assert np.array_equal(read_features(tmp_path / name), tensor.float())


def test_a_slide_vector_is_one_row_that_says_what_it_is(tmp_path):
    mean = FEATURES.mean(axis=0)
    save_vector(tmp_path / "trident", FEATURES)
    np.save(tmp_path / "bare.npy", mean)
    with h5py.File(tmp_path / "stamp.h5", "w") as file:
        file["feats"], file.attrs["feat_type"] = mean[None], "slide"
    for path in tmp_path.iterdir():
        assert bag_info(path).origin == {"content": "one vector for the slide"}
        assert np.array_equal(read_features(path), [mean])
        with pytest.raises(SlideError, match="so has no heatmap"):
            read_grid(path)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_refused_and_never_run(tmp_path):
    objects = np.array([Touches(tmp_path / "ran")])
    torch.save(objects[0], tmp_path / "a.pt")
    torch.save(objects, tmp_path / "b.pt")
    np.save(tmp_path / "c.npy", objects)
    for name in ("a.pt", "b.pt", "c.npy"):
        with pytest.raises(SlideError, match=f"{name}: .*could run code"):
            bag_info(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    assert np.ndarray not in torch.serialization.get_safe_globals()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (torch.ones(2, 3, 4), r"shape \(2, 3, 4\), not \(tiles, width\)"),
        ([torch.ones(3)], "a list, not one tensor"),
        ({"weight": torch.ones(3)}, "no dataset 'features', only weight"),
        (torch.ones(2, 3, dtype=torch.bool), "not numbers"),
        (torch.ones(1, dtype=torch.bfloat16).expand(10**8, 1024), "2,000,000,000 values"),
        ({"features": torch.ones(4, 3), "coords": torch.ones(5, 2)}, "4 tiles, and `coords`"),
    ],
)
def test_what_is_not_a_bag_is_named(tmp_path, value, cause):
    torch.save(value, tmp_path / "a.pt")
    with pytest.raises(SlideError, match=f"a.pt: .*{cause}"):
        bag_info(tmp_path / "a.pt")


@pytest.mark.parametrize("kind", ["npy", "pt"])
@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_an_unfinished_file_is_named(tmp_path, kind, share):
    SAVERS[kind](tmp_path / "a", FEATURES)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SlideError, match=f"^{path.name}: "):
        read_features(path)


def test_pytorchs_old_format_is_refused_with_its_cause(tmp_path):
    torch.save(torch.ones(2, 2), tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(SlideError, match=r"before PyTorch 1\.6"):
        bag_info(tmp_path / "a.pt")


def test_an_array_gives_way_to_the_same_slides_hdf5(tmp_path):
    for name in ("h5_files/a.h5", "pt_files/a.pt", "pt_files/b.pt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.path.name for file in find_bags([tmp_path])] == ["a.h5", "b.pt"]
    assert [file.path.name for file in find_bags([tmp_path / "pt_files"])] == ["a.pt", "b.pt"]


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x93NUMPY\x01\0\x76\0{'descr': '<f4', "])
def test_a_half_copied_array_is_named(tmp_path, start):
    (tmp_path / "a.npy").write_bytes(start + bytes(200))
    with pytest.raises(SlideError, match="not a whole NumPy array"):
        bag_info(tmp_path / "a.npy")
