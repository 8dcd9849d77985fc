"""Versions as tables for a terminal."""

from typing import Any

from tabulate import tabulate

from coverslip.core.settings import flattened
from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.mlops.tracking.registry import Version
from coverslip.pipeline.registry import StudyRegistry
from coverslip.reports.pages import interval


def versions_table(models: StudyRegistry) -> str:
    """Tabulate a study's versions, then the history of its champion."""
    file, live = ChampionFile.read(models.champions.path), models.registry.live()
    roles = {
        (True, True): "champion",
        (True, False): "champion in git only",
        (False, True): "champion in MLflow only",
    }
    rows = [
        (
            str(version),
            version.hash[:12],
            version.tags.get("result", "")
            + (" simulated" if version.tags.get("simulated") == "true" else ""),
            version.tags.get("gate", "not gated"),
            roles.get(
                (version.hash == file.champion, bool(live and live.hash == version.hash)), ""
            ),
        )
        for version in models.registry.versions()
    ]
    if not rows:
        return f"{models.study} has no versions. Run `dvc repro`."
    text = tabulate(rows, ["Version", "Hash", "Result", "Gate", ""], disable_numparse=True)
    events = [(e.at, e.action, e.model[:12], e.by, e.reason) for e in file.history]
    history = tabulate(events, ["When", "What", "Hash", "Who", "Why"], disable_numparse=True)
    return f"{text}\n\n{history}" if events else text


def _results_and_settings(
    models: StudyRegistry, version: Version
) -> tuple[dict[str, Any], dict[str, Any]]:
    summary, lineage = (
        models.registry.record(version, f"{n}.json") for n in ("evaluation", "lineage")
    )
    results = {"Patients": f"{summary['patients']} ({summary['evaluated_on']})"}
    results |= {
        summary["titles"][k]: interval(v, "undefined") for k, v in summary["metrics"].items()
    }
    results["Gate"] = version.tags.get("gate", "not gated")
    origin = {"commit": lineage["git"]["commit"], "code": lineage["code"]["hash"]}
    origin |= {"data": lineage["data"]["dataset"], "split": lineage["split"]["hash"]}
    settings = flattened(lineage["study"] | {"model": lineage["settings"]})
    return results, settings | {key: str(value)[:12] for key, value in origin.items()}


def comparison_table(models: StudyRegistry, first: Version, second: Version) -> str:
    """Tabulate two versions' logged results, and what differs in how they were made."""
    (results, made), (other_results, other_made) = (
        _results_and_settings(models, first),
        _results_and_settings(models, second),
    )
    rows = [(key, results.get(key), other_results.get(key)) for key in results | other_results]
    rows += [
        (key, made.get(key), other_made.get(key))
        for key in made | other_made
        if made.get(key) != other_made.get(key)
    ]
    return tabulate(rows, ["", str(first), str(second)], disable_numparse=True)
