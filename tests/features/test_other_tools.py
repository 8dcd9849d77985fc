import json

import h5py
import numpy as np
import pytest
import tifffile
import torch

import coverslip
from coverslip.cohort.folds import import_split
from coverslip.demo.pyramid import write_pyramid
from coverslip.features.bags import bag_info, read_features, read_grid
from coverslip.slides.discovery import SlideFile
from coverslip.slides.source import SlideError
from support import projects
from support.slides import PINK, glass

TILING = coverslip.Tiling(mpp=2, tile_px=32)


def scene():
    pixels = glass(512, 768)
    pixels[64:320, 64:320] = pixels[64:320, 448:704] = PINK
    return pixels


@pytest.fixture
def embed(tmp_path, tiny_weights):
    write_pyramid(tmp_path / "slides/é 1/a b.TIFF", scene(), 1.0, (1,))
    encoder = coverslip.EncoderSettings(name=str(tiny_weights), input_px=32)
    return lambda **more: coverslip.embed(
        tmp_path / "slides", tmp_path / "bags", encoder, TILING, **more
    )


@pytest.mark.parametrize(
    ("tool", "pattern"),
    [("clam", "h5_files/*.h5"), ("trident", "5x_32px_0px_overlap/features_*/*"), ("stamp", "*/*")],
)
def test_an_export_comes_back_with_its_geometry(embed, tmp_path, tool, pattern):
    embed()
    projects.cli(tmp_path, "export", "bags", "--to", tool, "--out", "out")
    ours, (theirs,) = tmp_path / "bags/a b.h5", (tmp_path / "out").glob(pattern)
    grid = read_grid(theirs, SlideFile("a b", theirs, mpp=1.0))
    assert (grid.size0, grid.coords.tolist()) == (64, read_grid(ours).coords.tolist())
    assert read_features(theirs) == pytest.approx(read_features(ours), rel=1e-3, abs=1e-6)
    for tensor in (tmp_path / "out").glob("pt_files/*"):
        assert np.array_equal(torch.load(tensor), read_features(ours))
    assert "holds files" in projects.cli(
        tmp_path, "export", "bags", "--to", tool, "--out", "out", status=1
    )


@pytest.mark.parametrize(
    ("name", "attributes", "given", "asks", "expected"),
    [
        ("features", {}, {"tile_size": 224}, "tile_size", 224),
        ("feats", {"unit": "um", "tile_size_um": 224.0}, {"mpp": 0.5}, "pixel size", 448),
        ("feats", {"unit": "um", "tile_size": 224}, {"fallback_mpp": 0.25}, "pixel size", 896),
        ("feats", {}, {"mpp": 0.5}, "pixel size", 512),
    ],
)
def test_geometry_that_a_bag_lacks_is_asked_for(tmp_path, name, attributes, given, asks, expected):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file[name], file["coords"] = np.ones((2, 5), "f2"), [[0, 0], [224, 0]]
        file.attrs.update(attributes)
    assert bag_info(path).width == 5
    with pytest.raises(SlideError, match=asks):
        read_grid(path)
    grid = read_grid(path, SlideFile("a", path, **given))
    assert (grid.size0, grid.coords[1, 0]) == (expected, expected)
    (tmp_path / "a.h5.lock").touch()
    with pytest.raises(SlideError, match="not finished"):
        bag_info(path)


def test_stamps_folds_import_unless_a_patient_crosses(tmp_path):
    splits = [
        {"train_patients": ["A"], "test_patients": ["B"]},
        {"train_patients": ["B"], "test_patients": ["A"]},
    ]
    (tmp_path / "splits.json").write_text(json.dumps({"splits": splits}))
    assert import_split(tmp_path, {"a": "A", "b": "B"}).folds["1"].held_out == ["A"]
    with pytest.raises(coverslip.CoverslipError, match="both trained on and held out"):
        import_split(tmp_path / "splits.json", {"a": "A", "b": "A"})


def test_a_corrected_mask_replaces_ours_and_an_untouched_one_changes_nothing(embed, tmp_path):
    embed()
    before, folder = read_grid(tmp_path / "bags/a b.h5").coords, tmp_path / "tissue"
    projects.cli(tmp_path, "tissue", "slides", "--out", folder)
    assert embed(tissue=folder)["message"][0].startswith("tissue as outlined; its earlier bag")
    assert np.array_equal(read_grid(tmp_path / "bags/a b.h5").coords, before)
    drawn = json.loads((folder / "a b.geojson").read_text())["features"]
    left = [f for f in drawn if f["geometry"]["coordinates"][0][0][0] < 384]
    (folder / "a b.geojson").write_text(json.dumps(left))
    projects.cli(tmp_path, "tissue", "slides", "--out", folder)
    embed(tissue=folder)
    assert np.array_equal(read_grid(tmp_path / "bags/a b.h5").coords, before[before[:, 0] < 384])
    (folder / "a b.geojson").rename(folder / "ab.geojson")
    with pytest.raises(coverslip.CoverslipError, match="not the one file of a slide"):
        embed(tissue=folder)


def test_ome_tiff_is_read_and_what_cannot_be_is_named(embed, tmp_path):
    slides, size = tmp_path / "slides", {"PhysicalSizeX": 1.0, "PhysicalSizeY": 1.0}
    tifffile.imwrite(slides / "rgb.ome.tif", scene(), tile=(128, 128), metadata=size)
    channels = np.zeros((4, 256, 256), "u2")
    tifffile.imwrite(slides / "if.ome.tif", channels, photometric="minisblack", tile=(128, 128))
    write_pyramid(slides / "dark.tiff", (scene() < 200) * np.uint8([0, 90, 200]), 1.0, (1,))
    (slides / "k.KFB").write_bytes(b"KFB")
    (slides / "none.svs").touch()
    (slides / "short.tiff").write_bytes((slides / "dark.tiff").read_bytes()[:6])
    found = embed().set_index("slide")
    assert found["tiles"]["rgb"] == found["tiles"]["a b"] > 0
    for name, words in {
        "if": "fluorescence",
        "dark": "fluorescence",
        "k": "KFBIO",
        "none": "is empty",
        "short": "Copy it again",
    }.items():
        assert words in found["message"][name]
