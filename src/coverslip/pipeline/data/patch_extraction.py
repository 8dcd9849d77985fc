"""Extracting a method's patch sets from each slide into the store."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from coverslip.contract.slide_input import SlideInput
from coverslip.core.hashing import digest
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob
from coverslip.pipeline.fingerprints.code import method_code
from coverslip.pipeline.study import Study
from coverslip.slides.shapes import load_shapes


def patch_extractor(
    study: Study, folder: Path, annotations: Mapping[str, Path]
) -> Callable[[SlideJob], SlideJob]:
    """Make a function that extracts a slide's patches. `annotations` has shape files by slide."""
    tiling, settings = study.config.tiling, study.model_settings
    code = method_code(study.method, "extract_patches")

    def extract(job: SlideJob) -> SlideJob:
        if job.status != "ok":
            return job
        slide, labels, sets = SlideInput(job, tiling), annotations.get(job.file.id), {}
        source = [job.key(Recipe(tiling=tiling)), labels and labels.name, code]
        for name, keys in study.setup.patch_sets.items():
            sets[name] = folder / f"{digest([source, name, settings.subset(keys)])}.safetensors"
            if not sets[name].exists():
                shapes = load_shapes(labels) if labels else None
                patches = study.method.extract_patches(name, slide, shapes, settings, study.outcome)
                patches.save(sets[name])
        return replace(job, sets=sets)

    return extract
