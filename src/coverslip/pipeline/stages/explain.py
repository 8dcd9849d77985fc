"""`explain`: the method's own analyses, and what drove the predictions for a few patients."""

import pandas as pd

from coverslip.core.files import atomic
from coverslip.evaluation.report_sections import report_sections
from coverslip.pipeline.data.backdrops import over_slides
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.reports.sections import write_sections
from coverslip.training.saved_model import SavedModel


def run(project: Project, study: Study) -> None:
    """Write the tables and pictures of the report's sections."""
    (_, data), work = load_data(project, study), project.work(study.name)
    model, table = SavedModel(work / "model"), pd.read_parquet(work / "held_out.parquet")
    with atomic(project.results(study.name) / "explanations") as folder:
        write_sections(folder, report_sections(model, over_slides(project, study, data), table))
