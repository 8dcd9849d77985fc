"""Running the gate on a study's present data."""

from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json
from coverslip.mlops.gate.verdict import Verdict
from coverslip.mlops.promotion.cards import keep_verdict
from coverslip.mlops.promotion.champion_store import AbsentChampionError
from coverslip.mlops.tracking.registry import Version
from coverslip.pipeline.fingerprints.inventory import cohort_digest
from coverslip.pipeline.registry import StudyRegistry


def gate(models: StudyRegistry, version: Version) -> Verdict:
    """Judge a version against the current champion. Refuse it if the store lacks that one."""
    try:
        return judge(models, version, models.current_champion(version))
    except AbsentChampionError:
        return judge(models, version, None, champion_absent=True)


def judge(
    models: StudyRegistry, version: Version, champion: Version | None, champion_absent: bool = False
) -> Verdict:
    """Run the gate against a given champion, and store the verdict with the version."""
    from coverslip.mlops.gate.judge import Gate
    from coverslip.pipeline.data.loading import existing, load_data

    policy, study = models.policy, models.project.study(models.study)
    checked = read_json(existing(models.project.work(models.study) / "inventory.json"))["cohort"]
    if checked != cohort_digest(models.project, study):
        raise CoverslipError(
            f"The table, files or cohort settings of {models.study} have changed since they were"
            " checked. Run `dvc repro` first."
        )
    cohort, data = load_data(models.project, study)
    rules = Gate(models.registry, models.audit, data, cohort.split.test_set, policy)
    verdict = rules.judge(version, champion, champion_absent)
    keep_verdict(models.registry, models.audit, version, verdict)
    return verdict
