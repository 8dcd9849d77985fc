"""`gate`: judge the registered model. A refusal is an ordinary outcome, and nothing is promoted."""

from coverslip.core.progress import log
from coverslip.mlops.promotion.cards import write_verdict
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion import gating
from coverslip.pipeline.registry import open_study_registry
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the verdict."""
    with open_study_registry(project, study.name) as models:
        version = models.candidate()
        verdict = gating.gate(models, version)
    write_verdict(project.results(study.name), verdict)
    log.info("%s\nThe report is results/%s/report.html", verdict.table(), study.name)
    if not verdict.passed:
        log.info(
            "The thresholds are set in registry/%s/policy.yaml. To try it anyway, give"
            " `coverslip predict` --version %d.",
            study.name,
            version.number,
        )
    elif verdict.champion_hash != version.hash:
        log.info("To make it the champion: coverslip promote %s", study.name)
