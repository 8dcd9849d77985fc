"""The demo studies from nothing, and the time of each way to use a champion."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from common import run, seconds, verdict

import coverslip


def over_http(root: Path, slides: list[Path]) -> float:
    command = [Path(sys.executable).with_name("coverslip"), "serve", "demo", "--port", "0"]
    with subprocess.Popen(
        [*command, "--slides", slides[0].parent], cwd=root, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            body = {"dataframe_records": [{"slide": path.name} for path in slides]}
            return seconds(lambda: requests.post(url, json=body, timeout=600).raise_for_status(), 3)
        finally:
            server.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, start = Path(folder, "demo"), time.perf_counter()
        run("coverslip", "init", root, "--demo")
        run("dvc", "repro", "gate@demo", cwd=root)
        run("coverslip", "promote", "demo", cwd=root)
        verdict("Seconds from init to a champion", time.perf_counter() - start, 180, at_most=True)
        run("dvc", "repro", cwd=root)
        verdict("Seconds for every study", time.perf_counter() - start, 1200, at_most=True)
        run("dvc", "repro", cwd=root)
        verdict(
            "Idle dvc repro", seconds(lambda: run("dvc", "repro", cwd=root), 3), 5, at_most=True
        )
        verdict(
            "coverslip --help", seconds(lambda: run("coverslip", "--help"), 9), 0.3, at_most=True
        )
        for name in ("check", "gate"):
            took = seconds(lambda name=name: run("coverslip", name, "demo", cwd=root))
            print(f"coverslip {name}: {took:.1f} s")
        run("coverslip", "simulate", root / "new", "--patients", 20, "--seed", 7)
        slides = sorted((root / "new/slides").iterdir())[:20]
        model = coverslip.load_model("demo", project=root)
        coverslip.predict(model, slides[:1], root / "warm")
        for count in (1, 20):
            some, out = slides[:count], root / str(count)
            command = seconds(
                lambda some=some, out=out: run(
                    "coverslip", "predict", "demo", *some, "--out", out / "a", cwd=root
                )
            )
            python = seconds(lambda some=some, out=out: coverslip.predict(model, some, out / "b"))
            http = over_http(root, some)
            print(f"{count} slides: command {command:.1f} s, Python {python:.2f}, HTTP {http:.2f}")


if __name__ == "__main__":
    main()
