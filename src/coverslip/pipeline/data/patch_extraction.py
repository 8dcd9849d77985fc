"""The patch sets that a method cuts from each slide, kept in the store."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coverslip.contract.method import Method
from coverslip.contract.patch_set import save_patches
from coverslip.contract.slide_input import SlideInput
from coverslip.core.hashing import digest
from coverslip.core.settings import Settings
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob
from coverslip.pipeline.fingerprints.code import code_digest
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError


@dataclass(frozen=True)
class PatchExtractor:
    """Cuts into `folder`. `annotations` has each annotated slide's file of shapes."""

    folder: Path
    method: Method[Any]
    settings: Settings
    outcome: Any
    tiling: Tiling
    annotations: dict[str, Path]

    def __call__(self, job: SlideJob) -> SlideJob:
        if job.status != "ok":
            return job
        slide = SlideInput(job, self.tiling, self.annotations.get(job.file.id))
        code = code_digest([type(self.method).__module__], drawing=False)
        source = [job.key(Recipe(tiling=self.tiling)), slide.annotation and slide.annotation.name]
        sets = {}
        for name, keys in self.method.patch_sets.items():
            key = digest([source, code, name, self.settings.subset(keys)])
            sets[name] = self.folder / f"{key}.safetensors"
            try:
                if not sets[name].exists():
                    save_patches(
                        self.method.cut(name, slide, self.settings, self.outcome), sets[name]
                    )
            except SlideError as error:
                return job.failed(error)
        return replace(job, sets=sets)
