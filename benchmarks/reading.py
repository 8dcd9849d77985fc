"""Reading tiles, beside OpenSlide: `speed`, and how much of the `scanner` reaches the features."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import openslide
from common import run, verdict, write_mosaic
from PIL import Image

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.slides.tiling import plan_tiles

Reader = Callable[[Path, np.ndarray, int, int], Iterator[np.ndarray]]


def ours(path: Path, coords: np.ndarray, size0: int, out_px: int) -> Iterator[np.ndarray]:
    with coverslip.open_slide(path) as slide:
        for tiles in slide.read_tiles(coords, size0, out_px):
            yield from tiles.pixels


def call_per_tile(path: Path, coords: np.ndarray, size0: int, out_px: int) -> Iterator[np.ndarray]:
    with openslide.OpenSlide(path) as slide:
        for corner in coords.tolist():
            tile = slide.read_region(corner, 0, (size0, size0)).convert("RGB")
            yield np.asarray(tile.resize((out_px, out_px), Image.Resampling.BILINEAR))


def per_core_second(tiles: Iterator[np.ndarray]) -> float:
    start = time.process_time()
    return sum(1 for _ in tiles) / (time.process_time() - start)


def speed(data: Path, peers: str | None) -> None:
    """Tiles per core-second at 256 pixels, and at the 224 that most encoders take."""
    scans = (("20x", 12_000, 0.499, 3), ("40x", 24_000, 0.2527, 10))
    for (power, side, mpp, target), colour in product(scans, ("ycbcr", "rgb")):
        name = f"{power} {colour}"
        with tempfile.TemporaryDirectory() as folder:
            path = write_mosaic(data, Path(folder, "s.svs"), side, mpp, colour=colour)
            plan = plan_tiles(coverslip.open_slide(path), coverslip.Tiling())
            np.save(coords := Path(folder, "c.npy"), plan.coords)
            peer = (peers, Path(__file__).with_name("peers.py"), "fastslide", path, coords)
            rounds = [
                [
                    per_core_second(reader(path, plan.coords, plan.size0, out_px))
                    for reader, out_px in ((ours, 256), (ours, 224), (call_per_tile, 256))
                ]
                + [float(run(*peer, plan.size0)) if peers else np.nan]
                for _ in range(3)
            ]
        own, resized, slow, fast = np.median(rounds, axis=0)
        print(f"{name}, Coverslip {own:.0f} ({resized:.0f} at 224 pixels), OpenSlide {slow:.0f}")
        verdict(f"{name} over OpenSlide", own / slow, target)
        if peers:
            verdict(f"{name} over fastslide's {fast:.0f}", own / fast, 2)


def scanner(data: Path) -> None:
    """Correlate the mean features of one real tissue, stored as JPEG at 0.5 and at 0.2431 µm."""
    from coverslip.features.encoder import Encoder

    encoder = Encoder(coverslip.EncoderSettings())
    with coverslip.open_slide(data / "slides" / "cmu-1-small-region.svs") as source:
        native, tissue = source.mpp, source.read_region(0, 0, *source.size_um)
    with tempfile.TemporaryDirectory() as folder:
        paths = {mpp: Path(folder, f"{mpp}.tif") for mpp in (0.5, 0.2431)}
        for mpp, path in paths.items():
            scale = native / mpp
            scan = cv2.resize(tissue, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
            write_pyramid(path, scan, mpp)
        plan = plan_tiles(coverslip.open_slide(paths[0.5]), coverslip.Tiling(overlap=0.3))
        coords = plan.coords[(plan.coords + plan.size0 < plan.bounds[2:]).all(axis=1)]

        def mean_features(reader: Reader, mpp: float) -> np.ndarray:
            corners = np.rint(coords * 0.5 / mpp).astype(int)
            tiles = reader(paths[mpp], corners, round(128 / mpp), encoder.recipe.input_px)
            return np.mean(list(encoder.encode(tiles)), axis=0)

        own, theirs = (
            np.corrcoef([mean_features(reader, mpp) for mpp in paths])[0, 1]
            for reader in (ours, call_per_tile)
        )
    print(f"Correlation over {len(coords)} tiles: Coverslip {own:.4f}, OpenSlide {theirs:.4f}")
    verdict("Correlation short of OpenSlide's", theirs - own, 0.001, at_most=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="see docs/benchmarks.md")
    parser.add_argument("only", nargs="*", help="the parts to run; default: both")
    parser.add_argument("--peers", help="a Python with fastslide, to time that too")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    if "speed" in given.only or not given.only:
        speed(given.data.resolve(), given.peers)
    if "scanner" in given.only or not given.only:
        scanner(given.data.resolve())


if __name__ == "__main__":
    main()
