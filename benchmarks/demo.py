"""The demo studies from nothing, and the time of each way to use each champion."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import pandas as pd
import requests
from common import project_folder, run, seconds, simulate, verdict

import coverslip
from coverslip.demo import COHORTS
from coverslip.demo.pyramid import write_pyramid

SEED = 207


def joined(slides: list[Path], path: Path, across: int, down: int) -> Path:
    """One slide with some others side by side on it."""
    opened = list(map(openslide.OpenSlide, slides))
    size = np.min([each.dimensions for each in opened], axis=0).tolist()
    images = [np.array(each.read_region((0, 0), 0, size).convert("RGB")) for each in opened]
    rows = [
        np.hstack([images[(y * across + x) % len(images)] for x in range(across)])
        for y in range(down)
    ]
    with coverslip.open_slide(slides[0]) as first:
        write_pyramid(path, np.vstack(rows), first.mpp, (1, 4, 16))
    return path


def over_http(root: Path, study: str, slides: list[Path]) -> list[float]:
    command = [Path(sys.executable).with_name("coverslip"), "serve", study, "--port", "0"]
    with subprocess.Popen(
        [*command, "--slides", slides[0].parent], cwd=root, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]

            def ask(path: Path) -> None:
                answer = requests.post(
                    url, json={"dataframe_records": [{"slide": path.name}]}, timeout=600
                )
                assert answer.json()["predictions"][0]["status"] != "failed"

            return [seconds(partial(ask, path)) for path in (slides[0], *slides)][1:]
        finally:
            server.terminate()


def scoring(root: Path, study: str) -> pd.DataFrame:
    """A fresh slide, and slides of 10 and 100 times its area."""
    new, sizes = root / "new" / study, {1: (1, 1), 10: (5, 2), 100: (10, 10)}
    simulate(new, study, 10, SEED)
    fresh = sorted((new / "slides").iterdir())
    slides = [joined(fresh, new / f"{times}.tiff", *grid) for times, grid in sizes.items()]
    model, command = coverslip.load_model(study, project=root), ("coverslip", "predict", study)
    coverslip.predict(model, slides[0], new / "warm")
    times = {
        "command": [
            seconds(partial(run, *command, s, "--out", new / "a", cwd=root)) for s in slides
        ],
        "Python": [seconds(partial(coverslip.predict, model, s, new / "b")) for s in slides],
        "HTTP": over_http(root, study, slides),
    }
    return pd.DataFrame(times, list(sizes))


def main() -> None:
    with project_folder() as root:
        start = time.perf_counter()
        print(f"init: {seconds(partial(run, 'coverslip', 'init', root, '--demo')):.0f} s")
        for study in COHORTS:
            took = seconds(partial(run, "dvc", "repro", f"gate@{study}", cwd=root))
            if study == "demo":
                verdict("Seconds to a first result", time.perf_counter() - start, 180, at_most=True)
            promoting = seconds(partial(run, "coverslip", "promote", study, cwd=root))
            print(f"{study}: {took:.0f} s, promote {promoting:.0f} s", flush=True)
        verdict("Seconds for every study", time.perf_counter() - start, 1200, at_most=True)
        print(run("dvc", "repro", cwd=root).rpartition("> coverslip results")[2])
        verdict(
            "Idle dvc repro", seconds(partial(run, "dvc", "repro", cwd=root), 3), 5, at_most=True
        )
        verdict(
            "coverslip --help", seconds(partial(run, "coverslip", "--help"), 9), 0.3, at_most=True
        )
        for study in COHORTS:
            checking = seconds(partial(run, "coverslip", "check", study, cwd=root))
            print(
                f"{study}: check {checking:.1f} s",
                scoring(root, study).round(2),
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
