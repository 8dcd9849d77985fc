"""`evaluate`: score held-out patients with the saved model."""

from coverslip.core.files import atomic, write_json
from coverslip.core.progress import log
from coverslip.methods.baselines import baseline_predictions
from coverslip.methods.evaluation import summarise
from coverslip.methods.model import Model
from coverslip.mlops.scorings import record_scoring
from coverslip.pipeline.outputs import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.results import write_results
from coverslip.pipeline.study import Study
from coverslip.reports.pages import headline


def run(project: Project, study: Study) -> None:
    """Write predictions, metrics and the data of plots."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    model = Model(work / "model")
    table = model.held_out(data)
    record_scoring(project.scorings(study.name), model, "evaluate")
    summary = summarise(model, table, baseline_predictions(model, data, cohort.split))
    with atomic(work / "held_out.parquet") as scratch:
        table.to_parquet(scratch, index=False)
    write_json(work / "evaluation.json", summary)
    write_results(project.results(study.name), model, table, summary)
    log.info("%s: %s", study.name, headline(summary))
