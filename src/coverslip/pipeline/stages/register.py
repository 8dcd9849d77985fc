"""`register`: log the study to MLflow and register its model."""

import shutil
from pathlib import Path

from coverslip.core.files import atomic, link, read_json, write_json, write_text
from coverslip.core.progress import log
from coverslip.mlops.promotion.cards import card, keep_card
from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.publishing import evidence_hash, publish
from coverslip.mlops.tracking.registry import open_registry
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion.lineage import lineage_of
from coverslip.pipeline.stages.plan import fingerprint_path
from coverslip.pipeline.study import Study


def _package(project: Project, study: Study, model_hash: str) -> Path:
    """Keep the model and its evidence in the store, from which a lost registry is refilled."""
    work, results = project.work(study.name), project.results(study.name)
    package = project.store("versions") / study.name / model_hash
    with atomic(package) as scratch:
        evidence = scratch / "evidence"
        shutil.copytree(work / "model", scratch / "model", copy_function=link)
        shutil.copytree(results / "figures", evidence / "figures", copy_function=link)
        for name in (
            "evaluation.json",
            "held_out.parquet",
            "curves.json",
            "tuning.json",
            "seen.json",
        ):
            link(work / name, evidence / name)
        for name in ("report.html", "predictions.csv"):
            link(results / name, evidence / name)
        link(work / "cohort" / "split.json", evidence / "split.json")
        write_json(evidence / "lineage.json", lineage_of(project, study))
    return package


def _renew_champions_card(folder: Path, model_hash: str, text: str) -> None:
    """Rewrite git's card if the results changed, but not for its count of scorings alone."""
    path = folder / "card.md"
    if path.exists() and ChampionFile.read(folder / "champion.yaml").champion == model_hash:
        results = [t.partition("## Limits")[0] for t in (path.read_text(encoding="utf-8"), text)]
        if results[0] != results[1]:
            write_text(path, text)


def run(project: Project, study: Study) -> None:
    """Register the model, and any champion, past or present, that the store has lost."""
    work = project.work(study.name)
    model_hash = read_json(work / "evaluation.json")["model_hash"]
    package = _package(project, study, model_hash)
    champions = ChampionFile.read(project.registry(study.name) / "champion.yaml").champion_stack()
    with open_registry(project.location, study.name) as registry:
        audit = Audit(registry, project.scorings(study.name))
        for other in champions:
            known, kept = registry.find(other), package.with_name(other)
            if kept.exists() and not (known and registry.record(known, "lineage.json")):
                keep_card(registry, audit, publish(registry, kept))
        version = publish(registry, package)
        keep_card(registry, audit, version)
        _renew_champions_card(
            project.registry(study.name), model_hash, card(registry, audit, version)
        )
    plan = fingerprint_path(project, study.name, "register")
    token = read_json(plan)["token"] if plan.exists() else ""
    write_json(
        work / "registration.json",
        {
            "model_hash": model_hash,
            "version": version.number,
            "evidence": evidence_hash(package),
            "token": token,
        },
    )
    log.info("%s: registered as %s.", study.name, version)
