import gc
import shutil

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
from safetensors.torch import load_file, save_file

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.features import store
from coverslip.features.bags import bag_info, read_grid
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import Recipe
from coverslip.slides.settings import Tiling
from support.networks import save_tiny
from support.projects import cli, write_bag
from support.slides import PINK, glass, write_scene

TILING = Tiling(mpp=2, tile_px=64)


@pytest.fixture
def slides(tmp_path):
    for number in range(3):
        write_scene(tmp_path / "slides" / f"a.{number}.tiff", number)
    return tmp_path / "slides"


@pytest.fixture
def encoded(monkeypatch):
    """Grows by one for each slide that is encoded."""
    calls, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given: calls.append(1) or encode(*given))
    return calls


def arrays(folder):
    found = {}
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            found[path.name] = file["coords"][:].tolist(), file["features"][:].tolist()
    return found


def test_bags_have_tridents_layout(slides, tmp_path, tiny):
    table = coverslip.embed(slides, tmp_path / "out", tiny, TILING)
    with h5py.File(tmp_path / "out" / "a.0.h5") as file:
        assert file["features"].shape == (table["tiles"][0], Encoder(tiny).width)
        assert (file["coords"].dtype, file["coords"].attrs["patch_size_level0"]) == (np.int64, 128)
    assert read_grid(tmp_path / "out" / "a.0.h5").size0 == 128


def test_any_number_of_readers_gives_the_same_bytes(slides, tmp_path, tiny):
    for readers in (1, 4):
        coverslip.embed(slides, tmp_path / str(readers), tiny, TILING, readers=readers)
    assert len(arrays(tmp_path / "1")) == 3
    assert arrays(tmp_path / "1") == arrays(tmp_path / "4")


def test_work_is_redone_only_when_bytes_recipe_or_weights_change(slides, tmp_path, tiny, encoded):
    def redone(encoder=tiny, tiling=TILING, **options):
        encoded.clear()
        coverslip.embed(slides, tmp_path / "out", encoder, tiling, **options)
        return len(encoded)

    assert redone() == 3
    assert redone(readers=3) == 0
    write_scene(slides / "a.1.tiff", seed=9)
    earlier = (tmp_path / "out/a.1.h5").read_bytes()
    assert redone() == 1
    assert [path.read_bytes() for path in tmp_path.glob("out/.replaced/*/*")] == [earlier]
    assert redone(slide_mpp={"a.2": 0.9}) == 1
    assert redone(tiling=TILING.model_copy(update={"icc": True})) == 3
    assert redone() == 3
    assert redone(tiny.model_copy(update={"name": str(save_tiny(tmp_path / "other", 5))})) == 3


def test_an_interrupted_run_resumes_to_the_same_result(
    slides, tmp_path, tiny, encoded, monkeypatch
):
    from coverslip.features.bags import BagWriter

    write = BagWriter.write_coords

    def dying(*given):
        if len(encoded) == 2:
            raise KeyboardInterrupt
        write(*given)

    monkeypatch.setattr(BagWriter, "write_coords", dying)
    with pytest.raises(KeyboardInterrupt):
        coverslip.embed(slides, tmp_path / "out", tiny, TILING)
    assert len(arrays(tmp_path / "out")) == 1
    coverslip.embed(slides, tmp_path / "out", tiny, TILING)
    assert len(encoded) == 4
    coverslip.embed(slides, tmp_path / "clean", tiny, TILING)
    assert arrays(tmp_path / "out") == arrays(tmp_path / "clean")


def test_a_blank_slide_has_no_tissue_and_is_not_tried_again(tmp_path, tiny, monkeypatch):
    write_pyramid(tmp_path / "blank.tiff", glass(900, 900), 1.0)
    for _ in range(2):
        table = coverslip.embed(tmp_path / "blank.tiff", tmp_path / "out", tiny, TILING)
        assert table["status"].tolist() == ["no_tissue"]
        assert bag_info(tmp_path / "out" / "blank.h5").tiles == 0
        monkeypatch.setattr(store, "open_slide", None)


def test_one_bad_slide_fails_the_command_but_not_the_others(slides, tmp_path, tiny_weights):
    (slides / "torn.svs").write_bytes(b"II*\0")
    command = [
        "embed",
        slides,
        "--out",
        "out",
        "--encoder",
        tiny_weights,
        "--mpp",
        2,
        "--tile-px",
        64,
    ]
    assert "torn.svs: cannot be read" in cli(tmp_path, *command, status=1)
    assert len(arrays(tmp_path / "out")) == 3
    sheet = (tmp_path / "out" / "masks.html").read_text()
    assert sheet.index("torn") < sheet.index("a.0")
    assert "torn.svs" in cli(tmp_path, *command, "--allow-failures", 1)


def test_another_tools_file_is_not_overwritten(slides, tmp_path, tiny):
    theirs = write_bag(tmp_path / "out" / "a.0.h5", np.ones((2, 3))).read_bytes()
    assert coverslip.embed(slides, tmp_path / "out", tiny, TILING)["status"].tolist() == [
        "failed",
        "ok",
        "ok",
    ]
    assert (tmp_path / "out" / "a.0.h5").read_bytes() == theirs


def test_a_users_table_and_another_slides_bag_are_kept(slides, tmp_path, tiny):
    out = tmp_path / "out"
    out.mkdir()
    (out / "slides.csv").write_text("mine")
    with pytest.raises(coverslip.CoverslipError, match=r"slides\.csv was not written by"):
        coverslip.embed(slides, out, tiny, TILING)
    assert (out / "slides.csv").rename(tmp_path / "mine.csv").read_text() == "mine"
    coverslip.embed(slides, out, tiny, TILING)
    before = arrays(out)
    for name in ("a.0", "b"):
        write_scene(tmp_path / f"next/{name}.tiff", 7)
    (tmp_path / "next/c.svs.partial").write_bytes(b"half")
    said = coverslip.embed(tmp_path / "next", out, tiny, TILING)["message"]
    assert "the bag of another slide" in said[0] and "has not finished" in said[2]
    assert before.items() < arrays(out).items()
    listed = pd.read_csv(out / "slides.csv").set_index("slide")["status"].to_dict()
    assert listed == dict.fromkeys(["a.0", "a.1", "a.2", "b"], "ok") | {"c": "failed"}
    assert (out / "masks.html").read_text().count("<img") == 4


def test_one_slides_outlines_are_not_kept_for_its_namesake(slides, tmp_path):
    for _ in range(2):
        cli(tmp_path, "tissue", slides, "--out", "out")
    other = write_scene(tmp_path / "a.0.tiff", 7)
    assert "outlines another slide" in cli(tmp_path, "tissue", other, "--out", "out", status=1)


def test_a_folder_without_receipts_goes_on_and_its_broken_bag_is_made_again(
    slides, tmp_path, tiny, encoded
):
    """As version 0.3.0 left one, after an overflow on a GPU."""
    coverslip.embed(slides, out := tmp_path / "out", tiny, TILING)
    sound = arrays(out)
    shutil.rmtree(out / ".receipts")
    for path in out.glob("*.h5"):
        with h5py.File(path, "a") as file:
            del file.attrs["slide_hashes"]
            file["features"][0] *= np.nan if path.stem == "a.1" else 1
    assert set(coverslip.embed(slides, out, tiny, TILING)["status"]) == {"ok"}
    assert (len(encoded), arrays(out)) == (4, sound)
    other = write_scene(tmp_path / "a.0.tiff", 7)
    assert "another slide" in coverslip.embed(other, out, tiny, TILING)["message"][0]


def test_features_that_are_not_numbers_fail_their_slide(slides, tmp_path, tiny):
    weights = shutil.copytree(tiny.name, tmp_path / "broken") / "model.safetensors"
    values = load_file(weights)
    values["layer4.0.bn2.bias"] += np.inf
    save_file(values, weights)
    broken = tiny.model_copy(update={"name": str(weights.parent)})
    table = coverslip.embed(slides, tmp_path / "out", broken, TILING)
    assert table["message"].str.contains("not finite").all()
    assert not arrays(tmp_path / "out")


@pytest.mark.long
def test_memory_and_open_files_do_not_grow_with_the_cohort(tmp_path, tiny):
    from coverslip.slides.discovery import SlideFile

    write_pyramid(tmp_path / "s.tiff", np.full((512, 512, 3), PINK, "u1"), 1.0)
    slides, encoder, process = store.SlideStore(tmp_path, TILING), Encoder(tiny), psutil.Process()

    def after(numbers):
        for number in numbers:
            job = store.SlideJob(SlideFile("s", tmp_path / "s.tiff"), str(number))
            assert slides.embed(slides.tile(job), encoder).tiles == 16
        gc.collect()
        return process.memory_info().rss, process.num_fds()

    (memory, files), (later_memory, later_files) = after(range(20)), after(range(20, 200))
    assert later_files <= files
    assert later_memory - memory < 50e6


def test_every_real_slide_gives_features_or_a_reason(real_data, tmp_path, tiny):
    table = coverslip.embed(real_data / "slides", tmp_path / "out", tiny).set_index("slide")
    assert table["status"].value_counts().to_dict() == {"ok": 3, "failed": 2, "no_tissue": 1}
    assert "no pixel size" in table["message"]["tcga-cr-7395-01a-01-ts1"]
    assert "28.969" in table["message"]["multi_frame_jpeg_camelyon_challenge_image"]


def test_work_stored_by_the_first_release_keeps_its_name():
    recipe = Recipe(tiling_version=1, tiling=coverslip.Tiling())
    assert recipe.key("slide", None, 0.5) == "7e29a3cb20ecdaf2b8d5df526af5393f"
