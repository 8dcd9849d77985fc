"""What the benchmarks share: arguments, timing, and large slides made from a small real one."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
import tifffile

TILE_PX = 240


def arguments(description: str | None, peers: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=lambda text: Path(text).resolve(), help="see docs/benchmarks.md"
    )
    if peers:
        parser.add_argument("--peers", required=True, help="a Python with lazyslide and fastslide")
    return parser.parse_args()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of some work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def run(*command: object, cwd: Path | None = None) -> str:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def verdict(name: str, value: float, target: float, at_most: bool = False) -> None:
    met = value <= target if at_most else value >= target
    bound = f"{'at most ' * at_most}{target:g}"
    print(f"{name}: {value:.6g} (target {bound}: {'met' if met else 'MISSED'})")


def write_mosaic(
    data: Path,
    path: Path,
    side: int,
    mpp: float,
    downsamples: tuple[int, ...] = (1, 4, 16),
    has_tissue: Callable[[float, float], bool] = lambda x, y: True,
    colour: str = "rgb",
) -> Path:
    """An Aperio slide paved with a piece of real skin, as JPEG in `rgb` or 4:2:0 `ycbcr`."""
    sampling = (1, 1) if colour == "rgb" else (2, 2)
    source = openslide.OpenSlide(data / "slides" / "cmu-1-small-region.svs")
    piece = np.array(source.read_region((800, 1900), 0, (960, 960)).convert("RGB"))

    def encode(pixels: np.ndarray) -> bytes:
        options = {"colorspace": "rgb", "outcolorspace": colour, "subsampling": sampling}
        return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), 70, **options))

    def tiles(downsample: int) -> Iterator[bytes]:
        size = round(960 * 0.5 / mpp / downsample)
        paved = np.tile(
            cv2.resize(piece, (size, size), interpolation=cv2.INTER_AREA),
            (-(-1920 // size),) * 2 + (1,),
        )
        made = {
            (r, c): encode(paved[r * TILE_PX :, c * TILE_PX :][:TILE_PX, :TILE_PX])
            for r in range(8)
            for c in range(8)
        }
        glass, step = encode(np.full((TILE_PX, TILE_PX, 3), 244, "u1")), TILE_PX * downsample / side
        count = -(-(side // downsample) // TILE_PX)
        for row, column in np.ndindex(count, count):
            yield made[row % 8, column % 8] if has_tissue(column * step, row * step) else glass

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in downsamples:
            tiff.write(
                tiles(downsample),
                shape=(side // downsample, side // downsample, 3),
                dtype="u1",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"outcolorspace": colour},
                photometric=colour,
                subsampling=sampling,
                description=f"Aperio Image Library\n|AppMag = {round(10 / mpp)}|MPP = {mpp}",
                metadata=None,
            )
    return path
