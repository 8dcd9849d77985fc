"""Embedding over one and two workers, from 50 to 500 slides, and with ten slides more.

It starts its own Ray nodes, in a network namespace.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import run, run_parts, seconds, verdict, write_mosaic

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cluster import ray_cluster


def slides(data: Path, folder: Path, count: int, side: int, first: int = 0) -> Path:
    """Copies of one mosaic, each made another file by a few bytes at its end."""
    folder.mkdir(exist_ok=True)
    pixels = write_mosaic(data, folder / "one.svs", side, 0.5, (1, 4)).read_bytes()
    (folder / "one.svs").unlink()
    for number in range(first, first + count):
        (folder / f"{number}.svs").write_bytes(pixels + str(number).encode())
    return folder


def workers(data: Path) -> None:
    times = []
    with tempfile.TemporaryDirectory() as name:
        folder = slides(data, Path(name, "slides"), 30, 4096)
        for count in (1, 2):
            with ray_cluster(workers=count) as space:
                command = "coverslip", "embed", folder, "--out", f"out{count}"
                times.append(seconds(lambda s=space, c=command: s.run(Path(name), *c)))
    verdict(f"Two workers in {times[1]:.0f} s: times as fast as one", times[0] / times[1], 1.8)


def watched(*command: object) -> tuple[float, int, float]:
    """A command's peak GB, its most open files, and its seconds."""
    start, memory, files = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory, files = max(memory, process.memory_info().rss), max(files, process.num_fds())
        time.sleep(0.02)
    assert process.returncode == 0
    return memory / 1e9, files, time.perf_counter() - start


def growth(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, out, found = Path(name, "slides"), Path(name, "out"), {}
        embed = Path(sys.executable).parent / "coverslip", "embed", folder, "--out", out
        for count in (50, 500):
            shutil.rmtree(out, ignore_errors=True)
            slides(data, folder, count, 520)
            found[count] = watched(*embed)
        print({count: "{:.2f} GB, {} files, {:.0f} s".format(*own) for count, own in found.items()})
        verdict("Memory, 500 over 50", found[500][0] / found[50][0], 1.1, at_most=True)
        verdict("Open files, 500 over 50", found[500][1] / found[50][1], 1.1, at_most=True)
        before = {path: path.stat().st_mtime_ns for path in out.glob("*.h5")}
        slides(data, folder, 10, 520, first=500)
        took = seconds(lambda: run(*embed))
        written = sum(before.get(path) != path.stat().st_mtime_ns for path in out.glob("*.h5"))
        verdict(f"Bags written for ten more slides, in {took:.0f} s", written, 10, at_most=True)


if __name__ == "__main__":
    run_parts(__doc__, workers, growth)
