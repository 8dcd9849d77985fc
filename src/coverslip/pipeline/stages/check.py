"""`check`: validate the cohort and split it."""

from pathlib import Path

from coverslip.core.errors import by_cause, first_of
from coverslip.core.files import link, write_json
from coverslip.core.progress import log
from coverslip.pipeline.data.backdrops import backdrop_notes
from coverslip.pipeline.data.slide_outputs import annotations_of
from coverslip.pipeline.data.validation import CohortValidation, validate_cohort
from coverslip.pipeline.fingerprints.inventory import cohort_digest
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.reports.pages import write_page
from coverslip.reports.study import patient_flow


def check_cohort(project: Project, study: Study, page: Path) -> CohortValidation:
    """Run the checks, write them to `page`, and log the patient flow if they pass."""
    validation = validate_cohort(project, study)
    flow = patient_flow(validation.cohort) if validation.cohort else None
    title, simulated = f"Cohort check: {study.name}", study.cohort.simulated
    write_page(
        page,
        "check.html",
        title=title,
        simulated=simulated,
        findings=validation.findings,
        flow=flow,
    )
    if validation.problems or not (flow and (cohort := validation.cohort)):
        return validation
    classes = ", ".join(f"{name}: {count}" for name, count in flow["outcomes"].items())
    log.info(
        "%s: %d of %d patients can run (%s).", study.name, flow["patients"], flow["listed"], classes
    )
    for reason, patients in flow["left_out"].items():
        log.info("  Left out, %s: %d", reason, len(patients))
    for reason, files in flow["unused"].items():
        log.info("  Files unused, %s: %d", reason, len(files))
    for note in [cohort.split.description, *cohort.notes]:
        log.info("  %s", note)
    notes = by_cause(f"{slide}: {note}" for slide, note in flow["slide_notes"].items())
    for note in [*first_of(notes), *backdrop_notes(project, study, cohort)]:
        log.info("  %s", note)
    return validation


def run(project: Project, study: Study) -> None:
    """Write the cohort, and its file list separately, so that a new label retiles nothing."""
    validation = check_cohort(project, study, project.results(study.name) / "check.html")
    work = project.work(study.name)
    cohort = validation.require()
    cohort.save(work / "cohort")
    for path in annotations_of(cohort.slides, project.store("slides")).values():
        link(path, work / "cohort" / "annotations" / path.name)
    files = cohort.units[["test", "path", "digest"]] if study.cohort.tiles else cohort.slides
    if study.cohort.slides and "site" in cohort.units:  # for the page of masks
        files = files.assign(
            site=files["patient"].map(cohort.units.groupby("patient")["site"].first())
        )
    columns = ["slide", "test", "path", "digest", "mpp", "annotation", "site"]
    files = files.filter(columns).astype(object)
    listed = files.where(files.notna(), None).to_dict("list")
    write_json(work / "files.json", {"files": listed, "failed": validation.failed})
    write_json(
        work / "inventory.json",
        validation.inventory | {"cohort": cohort_digest(project, study, validation.inventory)},
    )
    write_json(work / "checks.json", {f.title: not f.problems for f in validation.findings})
