"""A slide's tile features on disk: HDF5 with `features` and `coords`, as TRIDENT writes them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from coverslip.core.files import atomic, require_format
from coverslip.features.recipe import Recipe
from coverslip.slides.source import Box, Grid, SlideError
from coverslip.slides.tiling import TilePlan

FORMAT = 1
BAG_SUFFIXES = (".h5", ".hdf5")
_RUN = 16


@dataclass(frozen=True)
class BagInfo:
    """What a bag's header says. Bags from other tools have no recipe, and maybe no geometry."""

    tiles: int
    width: int
    size0: int | None
    recipe: Recipe | None
    key: str | None
    damaged: int


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False, rdcc_nbytes=0) as file:
            if "features" not in file:
                raise SlideError(
                    f"{path.name}: it has no dataset 'features', only {', '.join(file) or 'none'}."
                )
            require_format(int(file.attrs.get("coverslip_format", 0)), FORMAT, path)
            yield file
    except OSError as error:
        raise SlideError(
            f"{path.name}: not a readable HDF5 file ({error}). Make it again."
        ) from None


def bag_info(path: Path) -> BagInfo:
    """Read a bag's header."""
    with _opened(path) as file:
        shape = file["features"].shape
        if len(shape) != 2 and shape != (0,):
            raise SlideError(f"{path.name}: its features have shape {shape}, not (tiles, width).")
        size0 = file["coords"].attrs.get("patch_size_level0") if "coords" in file else None
        recipe = file.attrs.get("recipe")
        return BagInfo(
            tiles=shape[0],
            width=shape[-1],
            size0=None if size0 is None else int(size0),
            recipe=Recipe.parse(json.loads(recipe), path) if recipe else None,
            key=file.attrs.get("key"),
            damaged=int(file.attrs.get("damaged_tiles", 0)),
        )


def read_features(path: Path) -> np.ndarray:
    """A bag's features (tiles, width), in the precision that they were stored in."""
    with _opened(path) as file:
        features = file["features"][:]
    if not np.isfinite(features).all():
        raise SlideError(f"{path.name}: some features are not finite numbers. Make it again.")
    return features


def read_bags(paths: Sequence[Path | None], width: int) -> list[np.ndarray]:
    """The features of bags that a model of this width is to score."""
    bags = [read_features(path) for path in paths if path]
    for bag in bags:
        require_width(bag, width)
    return bags


def require_width(bag: np.ndarray, width: int) -> None:
    """Refuse features that a model cannot take."""
    if bag.shape[1] != width:
        raise SlideError(
            f"its tiles have {bag.shape[1]} features, and the model takes {width}."
            " Use the encoder that the model was trained with."
        )


def sample_features(paths: Sequence[Path], most: int, rng: np.random.Generator) -> np.ndarray:
    """About `most` tiles of some bags, read in short runs from random places."""
    with ExitStack() as stack:
        bags = [stack.enter_context(_opened(path))["features"] for path in paths]
        runs = [(bag, start) for bag in bags for start in range(0, len(bag), _RUN)]
        chosen = np.sort(rng.permutation(len(runs))[: -(-most // _RUN)])
        return np.concatenate(
            [bag[start : start + _RUN] for bag, start in (runs[k] for k in chosen)]
        )


def read_grid(path: Path) -> Grid:
    """Where a bag's tiles lie."""
    size0 = bag_info(path).size0
    if size0 is None:
        raise SlideError(
            f"{path.name}: a heatmap needs `coords` with the attribute `patch_size_level0`."
            " Add them, or make the bag with `coverslip embed`."
        )
    with _opened(path) as file:
        coords = file["coords"][:, :2]
        extent = (0, 0, *(coords.max(axis=0, initial=0) + size0))
        return Grid(coords, size0, Box(*map(int, file.attrs.get("bounds", extent))))


@contextmanager
def writing_bag(
    path: Path, width: int, plan: TilePlan, recipe: Recipe, key: str
) -> Iterator["BagWriter"]:
    """Write a bag piece by piece. It appears at `path` only if the block finishes."""
    assert recipe.encoder is not None
    # Through a Python file, so that a full disk is an OSError and not a crash inside HDF5.
    with atomic(path) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(
            coverslip_format=FORMAT,
            recipe=json.dumps(recipe.plain()),
            key=key,
            slide_mpp=plan.slide_mpp,
            bounds=plan.bounds,
        )
        geometry = {"patch_size_level0": plan.size0, "patch_size": recipe.tiling.tile_px}
        writer = BagWriter(file, (len(plan.coords), width), geometry)
        writer.features.attrs["encoder"] = recipe.encoder.name
        yield writer


class BagWriter:
    """Streams features to disk, so that memory does not grow with the slide."""

    def __init__(
        self, file: h5py.File, shape: tuple[int, int], geometry: Mapping[str, int]
    ) -> None:
        self._file, self._geometry = file, geometry
        chunk = (max(1, min(shape[0], 256)), shape[1])
        self.features = file.create_dataset(
            "features", shape, "f4", chunks=chunk, maxshape=(None, shape[1])
        )

    def write_features(self, rows: Iterable[np.ndarray]) -> None:
        iterator, written = iter(rows), 0
        while chunk := [row for _, row in zip(range(256), iterator, strict=False)]:
            self.features[written : written + len(chunk)] = chunk
            written += len(chunk)
        self.features.resize(written, axis=0)

    def write_coords(self, coords: np.ndarray, damaged: int) -> None:
        self._file.create_dataset("coords", data=coords).attrs.update(self._geometry)
        self._file.attrs["damaged_tiles"] = damaged
