"""`evaluate`: score held-out patients with the saved model."""

from coverslip.core.files import atomic, write_json
from coverslip.core.progress import log
from coverslip.evaluation.baselines import baseline_predictions
from coverslip.evaluation.held_out import held_out
from coverslip.evaluation.metrics_files import write_results
from coverslip.evaluation.summary import summarise
from coverslip.mlops.tracking.test_set_log import record_scoring
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.reports.pages import headline
from coverslip.training.saved_model import SavedModel


def run(project: Project, study: Study) -> None:
    """Write predictions, metrics and the data of plots."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    model = SavedModel(work / "model")
    table = held_out(model, data)
    record_scoring(project.scorings(study.name), model, "evaluate")
    summary = summarise(model, table, baseline_predictions(model, data, cohort.split))
    with atomic(work / "held_out.parquet") as scratch:
        table.to_parquet(scratch, index=False)
    write_json(work / "evaluation.json", summary)
    write_results(project.results(study.name), model, table, summary)
    log.info("%s: %s", study.name, headline(summary))
