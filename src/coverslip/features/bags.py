"""A slide's tile features on disk. They are written as TRIDENT's are: `features` and `coords`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from coverslip.core.files import atomic
from coverslip.features.bag_files import BAG_SUFFIXES as BAG_SUFFIXES
from coverslip.features.bag_files import FORMAT, OpenBag, TileRows, open_bag
from coverslip.features.bag_files import MAX_VALUES as MAX_VALUES
from coverslip.features.recipe import Recipe
from coverslip.slides.discovery import SlideFile
from coverslip.slides.quality.summary import Quality
from coverslip.slides.source import Box, Grid, SlideError
from coverslip.slides.tiling import TilePlan

_RUN_TILES = 16
_MAX_COORDINATE = 10_000_000
# The attributes in which TRIDENT and STAMP record how a bag was made, and their names in messages.
_ORIGIN_ATTRIBUTES = {
    "encoder": "encoder",
    "extractor": "encoder",
    "target_magnification": "magnification",
    "tile_size_um": "tile side in microns",
}
# A bag's origin names its content only if it is not the usual one.
USUAL_CONTENT, _SLIDE_VECTOR = {"content": "tile features"}, {"content": "one vector for the slide"}


@dataclass(frozen=True)
class BagInfo:
    """What a bag's header says. Bags from other tools have no recipe, and maybe no geometry."""

    tiles: int
    width: int
    size0: int | None
    recipe: Recipe | None
    key: str | None
    damaged: int
    slide_mpp: float | None = None
    slide: tuple[str, ...] = ()  # hashes of its slide's content and path, if it records them
    origin: Mapping[str, str] = field(default_factory=dict)  # what another tool says of it
    quality: Quality | None = None


def _size0(attributes: Mapping[str, Any]) -> int | None:
    """Read a tile's side in level-0 pixels, as TRIDENT or CLAM records it."""
    if "patch_size_level0" in attributes:
        return int(attributes["patch_size_level0"])
    if {"patch_size", "downsample"} <= set(attributes):
        return round(float(attributes["patch_size"] * np.ravel(attributes["downsample"])[0]))
    return None


def _text(value: Any) -> str:
    text = value.decode() if isinstance(value, bytes) else str(value)
    return f"{float(text):g}" if re.fullmatch(r"[\d.]+", text) else text.strip()


def _origin(bag: OpenBag) -> dict[str, str]:
    """Read the encoder and the tile settings, as TRIDENT or STAMP records them."""
    attributes = bag.attributes
    named = {
        word: _text(attributes[key])
        for key, word in _ORIGIN_ATTRIBUTES.items()
        if key in attributes
    }
    if "encoder" in named:  # STAMP may add a hash of its code
        named["encoder"] = re.sub(r"-[0-9a-f]{8}$", "", named["encoder"])
    if "magnification" in named and "patch_size" in attributes:
        named["tile side in pixels"] = _text(attributes["patch_size"])
    named |= _SLIDE_VECTOR if bag.is_slide_vector else {}
    return {word: value for word, value in named.items() if value not in ("", "None")}


def origin_mismatch(wanted: Mapping[str, str], found: Mapping[str, str]) -> str:
    """Describe how an imported bag's recorded origin differs from `wanted`; empty if alike."""
    wanted, found = {**USUAL_CONTENT, **wanted}, {**USUAL_CONTENT, **found}
    return "; ".join(
        f"its {word} is {found[word]}, not {value}"
        for word, value in wanted.items()
        if found.get(word, value).casefold() != value.casefold()
    )


def _tile_coords(bag: OpenBag, name: str) -> TileRows | None:
    """Open the tiles' positions, if the bag has them."""
    if bag.coords is None or bag.is_slide_vector:
        return None
    if not len(bag.features):
        return TileRows(np.zeros((0, 2), int))
    coords = TileRows(bag.coords)
    if len(coords) != len(bag.features) or coords.width < 2:
        raise SlideError(
            f"{name}: {len(bag.features)} tiles, and `coords` of shape {bag.coords.shape}. Make it"
            " again."
        )
    return coords


def bag_info(path: Path) -> BagInfo:
    """Read a bag's header."""
    with open_bag(path) as bag:
        _tile_coords(bag, path.name)
        attributes, recipe = bag.attributes, bag.attributes.get("recipe")
        quality = attributes.get("quality")
        return BagInfo(
            tiles=len(bag.features),
            width=bag.features.width,
            size0=_size0(attributes),
            recipe=Recipe.parse(json.loads(recipe), path) if recipe else None,
            key=attributes.get("key"),
            damaged=int(attributes.get("damaged_tiles", 0)),
            slide_mpp=attributes.get("slide_mpp"),
            slide=tuple(attributes.get("slide_hashes", "").split()),
            origin={} if recipe else _origin(bag),
            quality=Quality.model_validate_json(quality) if recipe and quality else None,
        )


def read_features(path: Path) -> np.ndarray:
    """Read a bag's features (tiles, width), in the precision that they were stored in."""
    with open_bag(path) as bag:
        features = bag.features[:]
    if not np.isfinite(features).all():
        raise SlideError(f"{path.name}: some features are not finite numbers. Make it again.")
    return features


def require_width(bag: np.ndarray, width: int) -> None:
    """Refuse features that a model cannot take."""
    if bag.shape[1] != width:
        raise SlideError(
            f"its tiles have {bag.shape[1]} features, and the model takes {width}."
            " Use the encoder that the model was trained with."
        )


def sample_features(paths: Sequence[Path], most: int, rng: np.random.Generator) -> np.ndarray:
    """Sample about `most` tiles from bags, reading short runs at random positions."""
    with ExitStack() as stack:
        bags = [stack.enter_context(open_bag(path)).features for path in paths]
        runs = [(bag, start) for bag in bags for start in range(0, len(bag), _RUN_TILES)]
        chosen = np.sort(rng.permutation(len(runs))[: -(-most // _RUN_TILES)])
        return np.concatenate(
            [bag[start : start + _RUN_TILES] for bag, start in (runs[k] for k in chosen)]
        )


def _from_microns(
    coords: np.ndarray, attributes: Mapping[str, Any], name: str, mpp: float | None
) -> tuple[np.ndarray, int]:
    """Convert STAMP's tiles to level-0 pixels. Its oldest files count 224 steps to 256 µm."""
    if mpp is None:
        raise SlideError(
            f"{name}: its tiles are placed in microns, so a heatmap needs its slide's pixel size."
            " Give cohort.mpp, cohort.mpp_column or --slide-mpp."
        )
    microns = coords.astype(float) * (1 if "unit" in attributes else 256 / 224)
    side = attributes.get("tile_size_um", attributes.get("tile_size", 256))
    return np.rint(microns / mpp).astype(np.int64), round(float(side) / mpp)


def read_grid(path: Path, slide: SlideFile | None = None) -> Grid:
    """Read a bag's tile positions. `slide` has any pixel or tile size that the user gave."""
    slide = slide or SlideFile(path.stem, path)
    with open_bag(path) as bag:
        if bag.is_slide_vector:
            raise SlideError(f"{path.name}: it is one vector for the slide, so has no heatmap.")
        if (places := _tile_coords(bag, path.name)) is None:
            raise SlideError(f"{path.name}: a heatmap needs `coords`, and it has none.")
        coords, size0 = places[:][:, :2], _size0(bag.attributes) or slide.tile_size
        if bag.in_microns:
            mpp = slide.mpp or slide.fallback_mpp
            coords, size0 = _from_microns(coords, bag.attributes, path.name, mpp)
        if size0 is None:
            raise SlideError(
                f"{path.name}: a heatmap needs a tile's side in level-0 pixels, and it has no"
                " `patch_size_level0`. Give cohort.tile_size or --tile-size."
            )
        if size0 < 1 or not (np.abs(coords) <= _MAX_COORDINATE).all():
            raise SlideError(f"{path.name}: its tiles' places or size are impossible on a slide.")
        extent = (0, 0, *(coords.max(axis=0, initial=0) + size0))
        return Grid(coords, size0, Box(*map(int, bag.attributes.get("bounds", extent))))


@contextmanager
def writing_bag(
    path: Path, width: int, plan: TilePlan, recipe: Recipe, key: str, slide: Sequence[str]
) -> Iterator[BagWriter]:
    """Write a bag piece by piece. It appears at `path` only if the block finishes."""
    assert recipe.encoder is not None
    # Through a Python file, so that a full disk is an OSError and not a crash inside HDF5.
    with atomic(path) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(
            coverslip_format=FORMAT,
            recipe=json.dumps(recipe.to_json()),
            key=key,
            slide_hashes=" ".join(slide),
            slide_mpp=plan.slide_mpp,
            quality=plan.quality.model_dump_json(),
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
