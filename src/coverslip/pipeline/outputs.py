"""Reading what earlier stages wrote in `work/<study>/`."""

from pathlib import Path
from typing import Any

from coverslip.cohort.cohort import Cohort
from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json, require_format
from coverslip.features.bags import bag_info
from coverslip.features.recipe import Recipe
from coverslip.methods.dataset import Dataset
from coverslip.pipeline import slide_sets
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def existing(path: Path) -> Path:
    """The path of an output that must be there."""
    if not path.exists():
        raise CoverslipError(f"{path} is missing. Run `dvc pull` or `dvc repro`.")
    return path


def _index(folder: Path) -> dict[str, Any]:
    index = read_json(existing(folder / "index.json"))
    if not index:
        raise CoverslipError(f"{folder} is from before the study changed. Run `dvc repro`.")
    require_format(index["format"], slide_sets.FORMAT, folder)
    return index


def load_data(project: Project, study: Study) -> tuple[Cohort, Dataset]:
    """The cohort as it stands after tiling and encoding, and its data."""
    work = project.work(study.name)
    cohort = Cohort.load(existing(work / "cohort"))
    if study.cohort.tiles:
        recipe = Recipe.parse(_index(work / "tiles")["recipe"], work)
        units = cohort.units.assign(patch=range(len(cohort.units)))
        slides = cohort.slides.assign(bag=None, key=None)
        return cohort, Dataset(units, slides, study.outcome, recipe, work / "tiles" / "pixels.npy")
    if study.cohort.features:
        folder, slides = existing(project.path(study.cohort.features)), cohort.slides
        bags = [str(folder / path) for path in slides["path"]]
        slides = slides.assign(bag=bags, plan="", key=slides["digest"])
        return cohort, Dataset(cohort.units, slides, study.outcome, bag_info(Path(bags[0])).recipe)
    tiles, features = _index(work / "tiles")["slides"], _index(work / "features")
    cohort = slide_sets.without_lost(cohort, features["slides"])
    entries = [features["slides"][slide] for slide in cohort.slides["slide"]]
    slides = cohort.slides.assign(
        key=[entry["file"] for entry in entries],
        tiles=[entry["tiles"] for entry in entries],
        bag=[str(work / "features" / entry["file"]) for entry in entries],
        plan=[str(work / "tiles" / tiles[slide]["file"]) for slide in cohort.slides["slide"]],
    )
    recipe = Recipe.parse(features["recipe"], work)
    return cohort, Dataset(cohort.units, slides, study.outcome, recipe)
