"""What the benchmarks share: arguments, timing, and large slides made from a small real one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
import tifffile
import yaml

TILE_PX = 240


def arguments(description: str | None, peers: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=lambda text: Path(text).resolve(), help="see docs/benchmarks.md"
    )
    parser.add_argument("only", nargs="*", help="the parts to run; default: all")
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


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Run the parts that the command names, each with the data folder."""
    given = arguments(description)
    for part in parts:
        if part.__name__ in given.only or not given.only:
            part(given.data)


@contextmanager
def project_folder() -> Iterator[Path]:
    """An empty folder. It is kept if COVERSLIP_KEEP names a place for it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(tempfile.mkdtemp(dir=os.environ.get("COVERSLIP_KEEP", folder)))


@contextmanager
def project() -> Iterator[Path]:
    """A new project."""
    with project_folder() as root:
        run("coverslip", "init", root)
        yield root


def simulate(folder: Path, cohort: str, patients: int, seed: int) -> Path:
    """A simulated cohort that no demo study has seen."""
    run("coverslip", "simulate", folder, "--cohort", cohort, "--patients", patients, "--seed", seed)
    return folder


def repro(root: Path, name: str, study: dict, until: str = "gate") -> dict:
    """Run a study through DVC. Returns its metrics.json, with the `seconds` that it took."""
    (root / "pipelines" / f"{name}.yaml").write_text(yaml.safe_dump(study))
    (root / "params.yaml").write_text(f"studies: [{name}]")
    took = seconds(lambda: run("dvc", "repro", f"{until}@{name}", cwd=root))
    return json.loads((root / "results" / name / "metrics.json").read_text()) | {"seconds": took}


def demo_study(root: Path, name: str, limit: float) -> dict:
    """Simulate a demo study's cohort and run it, against a limit in seconds."""
    import coverslip

    templates = Path(coverslip.__file__).parent / "pipeline/templates/demo/pipelines"
    took = seconds(lambda: run("coverslip", "simulate", root / "data" / name, "--cohort", name))
    found = repro(root, name, yaml.safe_load((templates / f"{name}.yaml").read_text()))
    verdict(f"Seconds to simulate and run {name}", took + found["seconds"], limit, at_most=True)
    print(
        shown(found["primary"]), (root / "results" / name / "gate.md").read_text().splitlines()[0]
    )
    return found


def shown(estimate: dict) -> str:
    values = [estimate[key] for key in ("value", "low", "high")]
    return "{} ({} to {})".format(*("none" if v is None else f"{v:.3f}" for v in values))


def peak_gb(*command: object, cwd: Path) -> float:
    """The most memory that a command holds."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(run(sys.executable, "-c", script, *command, cwd=cwd).split()[-1]) * 1024 / 1e9


def verdict(name: str, value: float, target: float, at_most: bool = False) -> None:
    met = value <= target if at_most else value >= target
    bound = f"{'at most ' * at_most}{target:g}"
    print(f"{name}: {value:.6g} (target {bound}: {'met' if met else 'MISSED'})", flush=True)


def write_mosaic(
    data: Path,
    path: Path,
    side: int,
    mpp: float,
    downsamples: tuple[int, ...] = (1, 4, 16),
    has_tissue: Callable[[float, float], bool] = lambda x, y: True,
    colour: str = "rgb",
) -> Path:
    """An Aperio slide paved with a piece of real skin, as JPEG in `rgb` or 4:2:0 `ycbcr`, or as
    `jpeg2000`."""
    sampling = (1, 1) if colour == "rgb" else (2, 2)
    source = openslide.OpenSlide(data / "slides" / "cmu-1-small-region.svs")
    piece = np.array(source.read_region((800, 1900), 0, (960, 960)).convert("RGB"))

    def encode(pixels: np.ndarray) -> bytes:
        if colour == "jpeg2000":
            options = {"codecformat": "j2k", "reversible": False, "resolutions": 5}
            return bytes(imagecodecs.jpeg2k_encode(np.ascontiguousarray(pixels), 38, **options))
        options = {"colorspace": "rgb", "outcolorspace": colour, "subsampling": sampling}
        return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), 70, **options))

    def tiles(downsample: int) -> Iterator[bytes]:
        size = round(960 * 0.5 / mpp / downsample)
        paved = np.tile(
            cv2.resize(piece, (size, size), interpolation=cv2.INTER_AREA),
            (-(-1920 // size),) * 2 + (1,),
        )
        pieces = {
            (r, c): paved[r * TILE_PX :, c * TILE_PX :][:TILE_PX, :TILE_PX]
            for r in range(8)
            for c in range(8)
        }
        made = {place: encode(piece) for place, piece in pieces.items()}
        glass, step = encode(np.full((TILE_PX, TILE_PX, 3), 244, "u1")), TILE_PX / side
        count = -(-(side // downsample) // TILE_PX)
        for row, column in np.ndindex(count, count):
            # Every level shows tissue where level 0 does, or its edge would count as blurred.
            xs, ys = (step * (k * downsample + np.arange(downsample)) for k in (column, row))
            inside = np.array([[has_tissue(x, y) for x in xs] for y in ys], "u1")
            if inside.all() or not inside.any():
                yield made[row % 8, column % 8] if inside.any() else glass
            else:
                mask = cv2.resize(inside, (TILE_PX,) * 2, interpolation=cv2.INTER_NEAREST)
                yield encode(np.where(mask[..., None], pieces[row % 8, column % 8], np.uint8(244)))

    stored = {"compression": "jpeg", "photometric": colour, "subsampling": sampling}
    stored["compressionargs"] = {"outcolorspace": colour}
    if colour == "jpeg2000":
        stored = {"compression": tifffile.COMPRESSION.APERIO_JP2000_RGB, "photometric": "rgb"}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in downsamples:
            tiff.write(
                tiles(downsample),
                shape=(side // downsample, side // downsample, 3),
                dtype="u1",
                tile=(TILE_PX, TILE_PX),
                **stored,
                description=f"Aperio Image Library\n|AppMag = {round(10 / mpp)}|MPP = {mpp}",
                metadata=None,
            )
    return path
