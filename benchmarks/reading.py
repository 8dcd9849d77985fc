"""Tiles read per core-second, beside OpenSlide and fastslide."""

import tempfile
import time
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import openslide
from common import arguments, run, verdict, write_mosaic
from PIL import Image

import coverslip
from coverslip.slides.tiling import TilePlan, plan_tiles


def ours(path: Path, plan: TilePlan) -> float:
    start = time.process_time()
    with coverslip.open_slide(path) as slide:
        count = sum(len(tiles.pixels) for tiles in slide.read_tiles(plan.coords, plan.size0, 256))
    return count / (time.process_time() - start)


def call_per_tile(path: Path, plan: TilePlan) -> float:
    start = time.process_time()
    with openslide.OpenSlide(path) as slide:
        for corner in plan.coords.tolist():
            tile = slide.read_region(corner, 0, (plan.size0,) * 2).convert("RGB")
            np.asarray(tile.resize((256, 256), Image.Resampling.BILINEAR))
    return len(plan.coords) / (time.process_time() - start)


def main() -> None:
    given = arguments(__doc__, peers=True)
    cv2.setNumThreads(1)
    scans = (("20x", 12_000, 0.499, 3), ("40x", 24_000, 0.2527, 10))
    for (power, side, mpp, target), colour in product(scans, ("ycbcr", "rgb")):
        name = f"{power} {colour}"
        with tempfile.TemporaryDirectory() as folder:
            path = write_mosaic(given.data, Path(folder, "s.svs"), side, mpp, colour=colour)
            coords = Path(folder, "c.npy")
            plan = plan_tiles(coverslip.open_slide(path), coverslip.Tiling())
            np.save(coords, plan.coords)
            peer = (
                given.peers,
                Path(__file__).with_name("peers.py"),
                "fastslide",
                path,
                coords,
                plan.size0,
            )
            rounds = [
                (ours(path, plan), call_per_tile(path, plan), float(run(*peer))) for _ in range(3)
            ]
        own, slow, fast = np.median(rounds, axis=0)
        print(f"{name}, Coverslip {own:.0f}, OpenSlide {slow:.0f}, fastslide {fast:.0f}")
        verdict(f"{name} over OpenSlide", own / slow, target)
        verdict(f"{name} over fastslide", own / fast, 2)


if __name__ == "__main__":
    main()
