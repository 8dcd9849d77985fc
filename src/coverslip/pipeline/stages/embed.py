"""`embed`: encode each slide's tiles."""

from coverslip.core.files import read_json, write_json
from coverslip.core.progress import log
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the study's bags."""
    work = project.work(study.name)
    if not study.cohort.slides or "bags" not in study.reads:
        write_json(work / "features" / "index.json", {})
        return
    import pandas as pd

    from coverslip.features.encoder import Encoder
    from coverslip.features.recipe import Recipe
    from coverslip.features.store import SlideStore, each_slide
    from coverslip.mlops.cluster.executor import slide_executor
    from coverslip.pipeline.data import slide_outputs

    settings = study.config.encoder
    if weights := project.local_weights(study):
        key = "weights" if settings.weights else "name"
        settings = settings.model_copy(update={key: str(project.path(weights))})
    encoder, store = Encoder(settings), SlideStore(project.store("slides"), study.config.tiling)
    listed = read_json(work / "files.json")
    tiled = read_json(work / "tiles" / "index.json")["slides"]

    jobs = slide_outputs.jobs_of(project, study, pd.DataFrame(listed["files"]))
    jobs = [slide_outputs.restored(job, tiled, work / "tiles", "plan") for job in jobs]
    with slide_executor() as executor:
        jobs = each_slide(lambda job: store.embed(job, encoder), jobs, "Embedding", executor)
    slide_outputs.require_allowed(study, jobs, listed["failed"])
    recipe = Recipe(tiling=store.tiling, encoder=encoder.recipe)
    slide_outputs.write_set(work / "features", jobs, "bag", recipe)
    log.info("%s: %d slides are encoded.", study.name, sum(job.status == "ok" for job in jobs))
