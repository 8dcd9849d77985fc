"""Every stage, Ray's search included, under a system-call tracer in a loopback-only network."""

import ipaddress
import json
import re
import shutil
import subprocess

import pytest

from coverslip.pipeline.registry import open_study_registry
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
SEARCH = {"epochs": 6, "members": 2, "hidden": 8, "batch_size": 8}


def beyond_loopback(trace):
    """The traced calls that bind, connect or send to anything but loopback, or look up a name."""
    found = []
    for line in trace.splitlines():
        for text in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line):
            address = ipaddress.ip_address(text)
            if (
                not (getattr(address, "ipv4_mapped", None) or address).is_loopback
                or "htons(53)" in line
            ):
                found.append(line)
    return found


def test_the_trace_reader_notices_what_it_should():
    lines = [
        'connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16)',
        'connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16)',
        'bind(3, {sa_family=AF_INET6, sin6_port=htons(1), inet_pton(AF_INET6, "::", &sin6_addr)})',
        'bind(3, {sa_family=AF_INET6, inet_pton(AF_INET6, "::ffff:127.0.0.1", &sin6_addr)})',
    ]
    assert beyond_loopback("\n".join(lines)) == lines[:3]


@pytest.fixture(scope="module")
def traced(tmp_path_factory, tiny_weights):
    tracer = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    if (
        not all(map(shutil.which, ("unshare", "strace", "ip")))
        or subprocess.run([*ISOLATED, *tracer, "true"]).returncode
    ):
        pytest.skip("needs strace and network namespaces")
    root = tmp_path_factory.mktemp("traced")
    for number, patient in enumerate(projects.write_bags(root / "data", 50)["patient"]):
        write_scene(root / "data/slides" / f"{patient}.tiff", number, 5 * (number % 2), mpp=4.0)
    project = projects.write_study(
        root,
        projects.BAG_STUDY | {"model": SEARCH},
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 4, "tile_px": 32},
        encoder={"name": str(tiny_weights), "input_px": 32, "precision": "int8"},
        split={"test_fraction": 0.2},
        tune={"trials": 3},
    )
    projects.commit(root)
    script = " && ".join(["coverslip stage plan", *(f"coverslip stage {s} s" for s in STAGES)])
    # Some libraries keep quiet in CI or under pytest, which would make this pass for nothing.
    as_a_user = ["env", "-i", f"PATH={projects.environment()['PATH']}", f"HOME={root}"]
    projects.shell(root, *ISOLATED, *as_a_user, *tracer, "-o", root / "trace", "sh", "-c", script)
    return project


def test_nothing_is_addressed_beyond_loopback(traced):
    trace = (traced.root / "trace").read_text(errors="replace")
    assert trace.count("127.0.0.1") > 20  # Ray's own traffic, so the tracer did follow it
    assert beyond_loopback(trace) == []
    assert not list(traced.root.glob("*ray*"))  # the run had this folder for its home


def test_each_fit_takes_the_best_of_its_own_trials(traced):
    searches = json.loads((traced.work("s") / "tuning.json").read_text())["folds"]
    used = json.loads((traced.work("s") / "model/model.json").read_text())["settings"]
    curves = json.loads((traced.work("s") / "curves.json").read_text())
    assert list(searches) == ["0", "1", "test"]
    for fold, search in searches.items():
        best = min(search["trials"], key=lambda trial: trial["loss"])
        assert best["settings"].items() <= used[fold].items()
        assert "hidden" not in best["settings"]  # the study fixed it
        # Only the fold's own training patients give the same losses as the fit itself.
        assert best["curve"][1] == pytest.approx(curves[fold]["network"][1], rel=1e-3)


def test_each_trial_is_a_nested_run(traced):
    with open_study_registry(traced, "s") as models:
        client, parent = models.registry.client, models.candidate().run_id
        children = client.search_runs(
            [models.registry.experiment("s")], f"tags.mlflow.parentRunId = '{parent}'"
        )
    assert len(children) == 9
    assert all(run.info.status == "FINISHED" and "val_loss" in run.data.metrics for run in children)
