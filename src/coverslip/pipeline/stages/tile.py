"""`tile`: find each slide's tissue and tiles, or pack labelled tiles."""

from coverslip.core.files import read_json, write_json, write_text
from coverslip.core.progress import log
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the study's patch set, and the contact sheet of masks."""
    work, sheet = project.work(study.name), project.results(study.name) / "masks.html"
    if not study.cohort.slides:
        write_text(sheet, "<!doctype html><p>This study cuts no slides, so it has no masks.\n")
    if not (study.cohort.slides or study.cohort.tiles):
        write_json(work / "tiles" / "index.json", {})
        return
    import pandas as pd

    from coverslip.features.contact_sheet import write_contact_sheet
    from coverslip.features.recipe import Recipe
    from coverslip.features.store import SlideStore, each_slide
    from coverslip.mlops.cluster.executor import slide_executor
    from coverslip.pipeline.data import slide_outputs
    from coverslip.pipeline.data.patch_extraction import patch_extractor
    from coverslip.pipeline.data.tile_folders import pack_tiles, tile_paths

    listed = read_json(work / "files.json")
    files = pd.DataFrame(listed["files"])
    if study.cohort.tiles:
        paths = tile_paths(project, study, files)
        recipe = pack_tiles(paths, work / "tiles" / "pixels.npy", study.cohort.mpp)
        write_json(
            work / "tiles" / "index.json",
            {"format": slide_outputs.FORMAT, "recipe": recipe.to_json()},
        )
        return
    store = SlideStore(project.store("slides"), study.config.tiling)
    shapes = slide_outputs.annotations_of(files, work / "cohort" / "annotations")
    with slide_executor(networks=False) as executor:
        jobs = slide_outputs.jobs_of(project, study, files)
        jobs = each_slide(store.tile, jobs, "Tiling", executor)
        write_contact_sheet(sheet, jobs, listed["files"].get("site"))
        if "pixels" in study.reads:
            extract = patch_extractor(study, store.folder, shapes)
            jobs = each_slide(extract, jobs, "Extracting patches", executor)
    slide_outputs.require_allowed(study, jobs, listed["failed"])
    slide_outputs.write_set(work / "tiles", jobs, "plan", Recipe(tiling=store.tiling))
    log.info("%s: %d tiles on %d slides.", study.name, sum(job.tiles for job in jobs), len(jobs))
