"""Reading what earlier stages wrote in `work/<study>/`."""

from dataclasses import replace
from filecmp import cmp
from pathlib import Path
from typing import Any

from coverslip.cohort.cohort import Cohort
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json, require_format
from coverslip.core.hashing import files_below
from coverslip.features.bag_discovery import find_bags
from coverslip.features.bags import BAG_SUFFIXES, bag_info
from coverslip.features.recipe import Recipe
from coverslip.pipeline.data import slide_outputs
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def existing(path: Path) -> Path:
    """Return the path of a stage's output, or raise if it is missing."""
    if not path.exists():
        raise CoverslipError(f"{path} is missing. Run `dvc pull` or `dvc repro`.")
    return path


def _index(folder: Path) -> dict[str, Any]:
    index = read_json(existing(folder / "index.json"))
    if not index:
        raise CoverslipError(f"{folder} is from before the study changed. Run `dvc repro`.")
    require_format(index["format"], slide_outputs.FORMAT, folder)
    return index


def load_data(project: Project, study: Study) -> tuple[Cohort, Dataset]:
    """Load the cohort as it stands after tiling and encoding, and its data."""
    work = project.work(study.name)
    cohort = Cohort.load(existing(work / "cohort"))
    if study.cohort.tiles:
        recipe = Recipe.parse(_index(work / "tiles")["recipe"], work)
        units = cohort.units.assign(patch=range(len(cohort.units)))
        pixels = work / "tiles" / "pixels.npy"
        return cohort, Dataset(units, [], study.outcome, recipe, pixels)
    jobs, found = slide_outputs.jobs_of(project, study, cohort.slides), None
    if study.cohort.features:
        for folder in study.cohort.feature_folders:
            existing(project.path(folder))
        tiles = cohort.slides["tiles"]
        jobs = [
            replace(job, bag=job.file.path, tiles=n) for job, n in zip(jobs, tiles, strict=True)
        ]
        found = bag_info(jobs[0].file.path).recipe
    stages = {"tiles": "plan", "features": "bag"} if "bags" in study.reads else {"tiles": "plan"}
    for name, kind in stages.items() if study.cohort.slides else ():
        index = _index(work / name)
        jobs = [slide_outputs.restored(job, index["slides"], work / name, kind) for job in jobs]
        found = Recipe.parse(index["recipe"], work)
    return slide_outputs.dataset_of(study, cohort, jobs, found, work / "cohort" / "annotations")


def bags_of(source: str) -> dict[str, Path]:
    """Find each slide's bag, from a folder of them or else from a study that encoded slides."""
    if Path(source).is_dir():
        if not any(path.suffix.lower() in BAG_SUFFIXES for path in files_below(Path(source))):
            raise CoverslipError(f"{source} holds no bags. Make them with `coverslip embed`.")
        return {file.id: file.path for file in find_bags([source])}
    project = Project.find()
    if given := project.study(source).cohort.feature_folders:
        bags = dict[str, Path]()
        for own in given:
            for name, path in bags_of(str(existing(project.path(own)))).items():
                if bags.setdefault(name, path) != path and not cmp(bags[name], path, shallow=False):
                    raise CoverslipError(f"{bags[name]} and {path} differ. Remove one.")
        return bags
    folder = project.work(project.require(source)) / "features"
    index = read_json(folder / "index.json") if (folder / "index.json").exists() else {}
    if not index:
        raise CoverslipError(f"{source} has made no bags. Run `dvc repro embed@{source}`.")
    return {name: folder / own["file"] for name, own in index["slides"].items() if own["file"]}
