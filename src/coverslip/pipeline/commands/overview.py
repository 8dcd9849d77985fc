"""Every study's result in a few lines. Each `dvc repro` ends with it, so it loads little."""

from coverslip.core.files import read_json
from coverslip.mlops.gate.verdict import Verdict
from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.pipeline.project import Project
from coverslip.reports.pages import headline


def last_verdict(project: Project, study: str, model_hash: str) -> Verdict | None:
    """Read what the `gate` stage last said, if that was of this model."""
    path = project.results(study) / "gate.json"
    stored = read_json(path) if path.exists() else {}
    return Verdict.parse(stored) if stored.get("model_hash") == model_hash else None


def _gate_status(project: Project, study: str, model_hash: str) -> str:
    if (verdict := last_verdict(project, study, model_hash)) is None:
        return f"It has not been gated. Run `dvc repro gate@{study}`."
    said = verdict.headline
    if not verdict.passed:
        return f"{said} See results/{study}/gate.md"
    if ChampionFile.read(project.registry(study) / "champion.yaml").champion == model_hash:
        return said.replace("passes the gate", "is the champion", 1)
    return f"{said} Next: coverslip promote {study}"


def _lines(project: Project, study: str) -> list[str]:
    path = project.work(study) / "evaluation.json"
    if not path.exists():
        return ["It has no result here. Run `dvc repro` or `dvc pull`."]
    summary, results = read_json(path), project.results(study)
    simulated = read_json(results / "metrics.json")["simulated"]
    result = headline(summary) + (" Simulated data." if simulated else "")
    lines = [result, _gate_status(project, study, summary["model_hash"])]
    if (results / "report.html").exists():
        lines.append(f"results/{study}/report.html")
    return lines


def overview(project: Project) -> str:
    """List each study's last result, the gate's verdict, and where its report is."""
    width = max(map(len, project.studies), default=0) + 2
    return "\n".join(
        f"{'' if number else study:{width}}{line}"
        for study in project.studies
        for number, line in enumerate(_lines(project, study))
    )
