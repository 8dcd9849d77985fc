"""Every stage, Ray's search included, under a system-call tracer in a loopback-only network."""

import shutil
import subprocess

from coverslip.pipeline.stages import STAGES
from support import projects
from support.slides import write_scene

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
TRACER = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-qq",
    "-e",
    "trace=connect,bind,sendto,sendmsg,sendmmsg",
]
SEARCH = {"epochs": 6, "members": 2, "hidden": 8, "batch_size": 8}


def can_trace():
    installed = all(map(shutil.which, ("unshare", "strace", "ip")))
    return installed and not subprocess.run([*ISOLATED, *TRACER, "true"]).returncode


def run_traced(root, weights):
    """Write a study with a search, run it, and leave the network calls in the file `trace`."""
    for number, patient in enumerate(projects.write_bags(root / "data", 50)["patient"]):
        write_scene(root / "data/slides" / f"{patient}.tiff", number, 5 * (number % 2), mpp=4.0)
    projects.write_study(
        root,
        projects.BAG_STUDY | {"model": SEARCH},
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 4, "tile_px": 32},
        encoder={"name": str(weights), "input_px": 32, "precision": "int8"},
        split={"test_fraction": 0.2},
        tune={"trials": 3},
    )
    projects.commit(root)
    script = " && ".join(["coverslip stage plan", *(f"coverslip stage {s} s" for s in STAGES)])
    # Some libraries keep quiet in CI or under pytest, which would make this pass for nothing.
    as_a_user = ["env", "-i", f"PATH={projects.environment()['PATH']}", f"HOME={root}"]
    projects.shell(root, *ISOLATED, *as_a_user, *TRACER, "-o", root / "trace", "sh", "-c", script)
