"""Finding bags, where a slide's features may have been saved in two formats."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from coverslip.core.files import user_path
from coverslip.core.hashing import files_below
from coverslip.features.bag_files import ARRAY_SUFFIXES, BAG_SUFFIXES, HDF5_SUFFIXES
from coverslip.slides.discovery import SlideFile, find_slides


def spare_arrays(paths: Iterable[Path]) -> set[Path]:
    """Select each `.pt` or `.npy` file that has the name of one of the other files.

    CLAM writes each bag as both `.h5` and `.pt`, and only the first has the tiles' places.
    """
    paths = list(paths)
    arrays = {path for path in paths if path.suffix.lower() in ARRAY_SUFFIXES}
    names = {path.stem.casefold() for path in paths if path not in arrays}
    return {path for path in arrays if path.stem.casefold() in names}


def find_bags(
    paths: Sequence[Path | str],
    slide_mpp: float | Mapping[str, float] | None = None,
    slide_suffixes: tuple[str, ...] = (),
) -> list[SlideFile]:
    """Find bags, and any slides with `slide_suffixes`, as `find_slides` does.

    The `spare_arrays` of each folder are passed over.
    """
    suffixes, arrays, spare = slide_suffixes + BAG_SUFFIXES, list[Path](), set[Path]()
    for path in (user_path(path, "A slide") for path in paths):
        files = [file for file in files_below(path) if file.suffix.lower() in suffixes]
        arrays += [file for file in files if file.suffix.lower() in ARRAY_SUFFIXES]
        spare |= spare_arrays(files)
    if not spare:
        return find_slides(paths, slide_mpp, suffixes)
    others = [path for path in arrays if path not in spare]
    return find_slides([*paths, *others], slide_mpp, slide_suffixes + HDF5_SUFFIXES)
