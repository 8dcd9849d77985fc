"""Runs that are killed, that fill the disk, or that meet each other."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from coverslip.pipeline.registry import open_study_registry
from support import projects, studies
from support.cluster import namespace, wait_for
from support.projects import held_out_csv
from support.studies import init_slide_project


def kept(project):
    """Each finished piece of work, and when it was written."""
    pieces = [
        p
        for kind in ("slides", "parts", "searches")
        for p in project.store(kind).rglob("[0-9a-f]" * 32 + ".*")
    ]
    return {
        path: path.stat().st_mtime_ns
        for path in pieces
        if path.suffix != ".json" or "searches" in path.parts
    }


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.mark.long
def test_a_killed_run_and_two_at_once_end_as_a_clean_one_does(tmp_path, tiny_weights):
    project, clean = (
        init_slide_project(tmp_path / name, tiny_weights) for name in ("hit", "clean")
    )
    projects.run_stages(clean, "evaluate")
    with namespace() as space:
        first = space.start(project.root, "dvc", "repro", "evaluate@s")
        wait_for(lambda: list(project.store("slides").glob("*.h5")))
        kill(first)
        before = kept(project)
        both = [space.start(project.root, "dvc", "repro", "evaluate@s") for _ in range(2)]
        statuses = [process.wait() for process in both]
        if all(statuses):  # each may find the other in its way
            space.run(project.root, "dvc", "repro", "evaluate@s")
    assert "Traceback" not in both[0].output() + both[1].output()
    assert before.items() <= kept(project).items()
    assert held_out_csv(project) == held_out_csv(clean)


@pytest.mark.long
def test_a_full_disk_gives_a_message_and_leaves_only_whole_files(tmp_path, tiny_weights):
    studies.write_table(tmp_path, studies.write_patchworks(tmp_path, 8))
    (tmp_path / "disk").mkdir()
    embed = (
        f"coverslip embed data/slides --encoder {tiny_weights} --input-px 32 --mpp 2"
        " --tile-px 32 --out"
    )
    script = f"mount -t tmpfs -o size=100k none disk && ! {embed} disk/out && cp -r disk/out full"
    if subprocess.run(
        ["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path / "disk"]
    ).returncode:
        pytest.skip("needs mount namespaces")
    assert "the disk is full" in projects.shell(tmp_path, "unshare", "-rm", "sh", "-c", script)
    written = {path.name: path.read_bytes() for path in (tmp_path / "full").glob("*.h5")}
    assert 0 < len(written) < 8
    assert not list((tmp_path / "full").rglob("*.partial"))
    for out in ("full", "clean"):
        projects.cli(tmp_path, *embed.split()[1:], out)
    for path in (tmp_path / "clean").glob("*.h5"):
        assert path.read_bytes() == written.get(
            path.name, (tmp_path / "full" / path.name).read_bytes()
        )


@pytest.mark.long
def test_twenty_kills_redo_only_what_was_in_flight(tmp_path, tiny_weights):
    changes = {"tune": {"trials": 3}, "model": {"epochs": 6}}
    project, clean = (
        init_slide_project(tmp_path / name, tiny_weights, **changes) for name in ("hit", "clean")
    )
    rng, finished = random.Random(0), {}
    with namespace() as space:
        start = time.time()
        space.run(clean.root, "dvc", "repro")
        longest = (time.time() - start) / 5
        for _ in range(20):
            process = space.start(project.root, "dvc", "repro")
            time.sleep(rng.uniform(0.5, longest))
            strays = space.descendants()  # Ray's processes leave the group
            if process.poll() is None:
                kill(process)
            for stray in (each for each in strays if each.is_running()):
                with suppress(psutil.Error):
                    stray.kill()
            assert process.returncode in (0, -signal.SIGKILL), process.output()
            (project.root / ".dvc/tmp/rwlock").unlink(missing_ok=True)  # as the docs say
            assert finished.items() <= (finished := kept(project)).items()
        space.run(project.root, "dvc", "repro")
    assert held_out_csv(project) == held_out_csv(clean)
    with open_study_registry(project, "s") as models:
        runs = models.registry.client.search_runs([models.registry.experiment("s")])
        assert len(models.registry.versions()) == 1
    assert [run.info.status for run in runs] == ["FINISHED"] * 10
