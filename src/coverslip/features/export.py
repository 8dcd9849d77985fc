"""Coverslip's bags in the layouts that CLAM, TRIDENT and STAMP read."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.files import atomic
from coverslip.core.hashing import files_below
from coverslip.core.output_folder import OutputFolder
from coverslip.core.progress import progress
from coverslip.features.bags import bag_info, read_features, read_grid
from coverslip.slides.settings import Tiling
from coverslip.slides.source import Grid


@dataclass(frozen=True)
class _Bag:
    name: str
    features: np.ndarray
    grid: Grid
    slide_mpp: float
    tiling: Tiling
    encoder: str

    @property
    def extent(self) -> tuple[int, int]:
        x, y, width, height = self.grid.bounds
        return x + width, y + height


@contextmanager
def _hdf5(path: Path) -> Iterator[h5py.File]:
    with atomic(path) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
        yield file


def _write_clam(bag: _Bag, out: Path) -> None:
    import torch

    geometry = {
        "patch_size": bag.grid.size0,
        "patch_level": 0,
        "downsample": (1.0, 1.0),
        "level_dim": bag.extent,
        "downsampled_level_dim": bag.extent,
        "name": bag.name,
    }
    with _hdf5(out / "patches" / f"{bag.name}.h5") as file:
        file.create_dataset("coords", data=bag.grid.coords).attrs.update(geometry)
    with _hdf5(out / "h5_files" / f"{bag.name}.h5") as file:
        file["features"] = bag.features
        file.create_dataset("coords", data=bag.grid.coords, dtype="i4").attrs.update(geometry)
    with atomic(out / "pt_files" / f"{bag.name}.pt") as scratch:
        torch.save(torch.from_numpy(bag.features), scratch)


def _write_trident(bag: _Bag, out: Path) -> None:
    side, power = bag.tiling.tile_px, float(f"{10 / bag.tiling.mpp:.3g}")
    overlap = round(bag.tiling.overlap * side)
    geometry: Mapping[str, Any] = {
        "patch_size": side,
        "patch_size_level0": bag.grid.size0,
        "level0_magnification": round(10 / bag.slide_mpp),
        "target_magnification": power,
        "overlap": overlap,
        "name": bag.name,
        "level0_width": bag.extent[0],
        "level0_height": bag.extent[1],
    }
    folder = out / f"{power:g}x_{side}px_{overlap}px_overlap"
    with _hdf5(folder / "patches" / f"{bag.name}_patches.h5") as file:
        file.create_dataset("coords", data=bag.grid.coords).attrs.update(geometry)
    with _hdf5(folder / f"features_{bag.encoder}" / f"{bag.name}.h5") as file:
        file.create_dataset("coords", data=bag.grid.coords).attrs.update(geometry)
        features = file.create_dataset("features", data=bag.features)
        features.attrs.update(name=bag.name, encoder=bag.encoder)


def _write_stamp(bag: _Bag, out: Path) -> None:
    if np.abs(bag.features).max() > np.finfo("f2").max:
        raise CoverslipError(f"{bag.name}: its features are too large for STAMP's 16 bits.")
    with _hdf5(out / bag.encoder / f"{bag.name}.h5") as file:
        file["feats"] = bag.features.astype("f2")
        file["coords"] = (bag.grid.coords * bag.slide_mpp).astype("f4")
        file.attrs.update(
            extractor=bag.encoder,
            unit="um",
            tile_size_um=bag.tiling.tile_um,
            tile_size_px=bag.tiling.tile_px,
            feat_type="tile",
        )


_WRITERS: dict[str, Callable[[_Bag, Path], None]] = {
    "clam": _write_clam,
    "trident": _write_trident,
    "stamp": _write_stamp,
}


def export(bags: Mapping[str, Path], tool: str, out: Path) -> int:
    """Write some slides' bags for another tool. Returns how many; empty bags are left out."""
    if (write := _WRITERS.get(tool.lower())) is None:
        raise CoverslipError(f"There is no export to '{tool}'. {suggest(tool, _WRITERS)}")
    if files_below(out):
        raise CoverslipError(f"{out} holds files already. Choose an empty folder.")
    infos = {name: bag_info(path) for name, path in bags.items()}
    if foreign := [bags[name] for name, info in infos.items() if not info.recipe]:
        raise CoverslipError(f"{foreign[0]} was not made by Coverslip, so its scale is unknown.")
    OutputFolder(out).prepare()
    non_empty = {name: info for name, info in infos.items() if info.tiles}
    for name, info in progress(non_empty.items(), "Exporting", unit="bags"):
        assert info.recipe and info.recipe.encoder and info.slide_mpp
        encoder = re.sub(r"[^\w.-]", "_", Path(info.recipe.encoder.name).name)
        features, grid = read_features(bags[name]), read_grid(bags[name])
        write(_Bag(name, features, grid, info.slide_mpp, info.recipe.tiling, encoder), out)
    return len(non_empty)
