"""The slides that a study gives beside its bags. Only `check` and pictures read them."""

from dataclasses import replace

from coverslip.cohort.cohort import Cohort
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import by_cause, first_of
from coverslip.core.progress import progress
from coverslip.features.backdrop import Backdrop, with_backdrops
from coverslip.pipeline.data.slide_outputs import jobs_of
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides.source import SlideError


def over_slides(project: Project, study: Study, data: Dataset) -> Dataset:
    """Give each bag its slide, if the study has both."""
    if not study.backdrops:
        return data
    files = with_backdrops((own.job.file for own in data.slides), project.path(study.backdrops))
    pairs = zip(data.slides, files, strict=True)
    return replace(data, slides=[replace(s, job=replace(s.job, file=file)) for s, file in pairs])


def backdrop_notes(project: Project, study: Study, cohort: Cohort) -> list[str]:
    """Say how many bags fit their slides, and why the others do not. None stops a study."""
    if not study.backdrops:
        return []
    if not (folder := project.path(study.backdrops)).is_dir():
        return [f"cohort.slides: {folder} is not here, so heatmaps are drawn without tissue."]
    bags = with_backdrops((job.file for job in jobs_of(project, study, cohort.slides)), folder)
    faults = []
    for bag in progress(bags, "Matching slides", len(bags), "slides"):
        try:
            Backdrop.fit(bag)
        except SlideError as error:
            faults.append(str(error))
    rest = " The others are used all the same, and drawn without tissue." if faults else ""
    counted = f"{len(bags) - len(faults)} of {len(bags)} bags fit a slide in cohort.slides."
    return [counted + rest, *first_of(by_cause(faults))]
