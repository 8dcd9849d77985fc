"""`report`: the page to show a collaborator."""

from coverslip.cohort.splits import TEST
from coverslip.core.files import atomic, read_json
from coverslip.core.progress import log
from coverslip.evaluation.recipe import describe_recipe
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.reports.study import draw_figures, write_report
from coverslip.training.saved_model import SavedModel


def run(project: Project, study: Study) -> None:
    """Write `report.html`, and its figures as files."""
    work, results = project.work(study.name), project.results(study.name)
    summary = read_json(work / "evaluation.json")
    trials = read_json(work / "tuning.json")["folds"].get(TEST, {}).get("trials", ())
    figures = draw_figures(summary, read_json(work / "curves.json")[TEST], trials)
    with atomic(results / "figures") as folder:
        folder.mkdir()
        for name, png in figures.items():
            (folder / f"{name}.png").write_bytes(png)
    write_report(
        results / "report.html",
        f"Study report: {study.name}",
        f"{study.config.intended_use} {study.summary}".strip(),
        summary,
        load_data(project, study)[0],
        describe_recipe(model := SavedModel(work / "model")),
        model.manifest.simulated,
        figures,
    )
    log.info(
        "%s: the report is %s", study.name, (results / "report.html").relative_to(project.root)
    )
