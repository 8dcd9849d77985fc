"""What the commands say of the `project` fixture's versions and champion."""

import json

import pandas as pd

from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.pipeline.registry import open_study_registry
from support.projects import cli


def gate_statuses(project, policy=None, status=1):
    if policy:
        (project.registry("s") / "policy.yaml").write_text(policy)
    verdict = json.loads(cli(project.root, "gate", "s", "--format", "json", status=status))
    return {check["name"]: check["status"] for check in verdict["checks"]}


def champion_state(project):
    """The versions in git's history, and the one that the alias names."""
    history = ChampionFile.read(project.registry("s") / "champion.yaml").history
    with open_study_registry(project, "s") as models:
        return [event.version for event in history], models.registry.live().number


def predict_with_champion(project, status=0):
    return cli(project.root, "predict", "s", "data/bags/PAT00001.h5", "--out", "out", status=status)


def score_by_command(project, path="data/bags/PAT00001.h5"):
    cli(project.root, "predict", "s", path, "--out", "out", "--allow-unfamiliar")
    return pd.read_csv(project.root / "out/predictions.csv")["score"][0]
