"""Labelled tiles, packed into one array that training maps from disk."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic
from coverslip.core.progress import progress
from coverslip.features.recipe import Recipe
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides.settings import Tiling


def tile_paths(project: Project, study: Study, units: pd.DataFrame) -> list[Path]:
    """List the file of each labelled tile."""
    folders = {False: study.cohort.tiles, True: study.cohort.test_tiles}
    return [
        project.path(str(folders[test])) / path for test, path in units[["test", "path"]].to_numpy()
    ]


def _read(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            white = Image.new("RGBA", image.size, "white")
            return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3]
    except OSError as error:
        raise CoverslipError(f"{path} cannot be read ({error}). Replace or remove it.") from None


def pack_tiles(paths: list[Path], target: Path, mpp: float | None) -> Recipe:
    """Write tiles of one size to a NumPy file, and return how to cut such tiles from a slide."""
    shape = _read(paths[0]).shape
    # Written in order and not mapped: on a full disk, a mapped file kills the process.
    with atomic(target) as scratch, scratch.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for path in progress(paths, "Packing", unit="tiles"):
            file.write(_read(path).tobytes())
    return Recipe(tiling=Tiling.parse({"mpp": mpp, "tile_px": shape[0]}, "cohort.mpp"))
