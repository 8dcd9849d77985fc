"""`explain`: pictures of what drove the predictions for a few held-out patients."""

import cv2
import pandas as pd

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic, write_json
from coverslip.methods.evaluation import reported
from coverslip.methods.model import Model
from coverslip.pipeline.outputs import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the exhibits, each from the fit that held its patient out."""
    (_, data), work = load_data(project, study), project.work(study.name)
    model = Model(work / "model")
    table = reported(model, pd.read_parquet(work / "held_out.parquet"))
    text, exhibits = model.method.explanation, list[dict[str, str]]()
    with atomic(project.results(study.name) / "explanations") as folder:
        folder.mkdir()
        try:
            for patient in model.task.illustrative(table):
                row = table[table["patient"] == patient].iloc[0]
                facts = ", ".join(f"{name} {row[name]}" for name in model.task.truth)
                for exhibit in model.predictor(row["fold"]).explain(data.of([patient]).blind()):
                    name = f"{len(exhibits) + 1}.jpg"
                    (folder / name).write_bytes(cv2.imencode(".jpg", exhibit.image[..., ::-1])[1])
                    caption = f"{exhibit.caption}: {facts}, score {row['score']:.2f}."
                    exhibits.append({"file": name, "caption": caption})
        except CoverslipError as error:
            text = f"There are no pictures to show. {error}"
        write_json(folder / "index.json", {"text": text, "exhibits": exhibits})
