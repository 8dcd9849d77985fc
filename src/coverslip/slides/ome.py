"""Reading an OME-TIFF's own header, which OpenSlide ignores."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from coverslip.slides.source import SlideError

_MICRONS = {"µm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}


def ome_properties(path: Path) -> dict[str, str]:
    """Read an OME-TIFF's pixel size as OpenSlide properties. Other files give none."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return {}
    try:
        with tifffile.TiffFile(path) as tiff:
            text, first = tiff.ome_metadata, tiff.pages.first
    except (tifffile.TiffFileError, IndexError, struct.error):
        return {}  # opening it then says what is wrong
    if not text or "<!DOCTYPE" in text:
        return {}
    if first.samplesperpixel < 3 or first.bitspersample != 8:
        raise SlideError(
            f"{path.name}: its channels are stored apart or are not 8-bit, as in fluorescence."
            " If it is brightfield, export it as RGB."
        )
    try:
        pixels = ElementTree.fromstring(text).findall(".//{*}Pixels")[0].attrib
        sizes = {
            axis: float(pixels[key]) * _MICRONS[pixels.get(f"{key}Unit", "µm")]
            for axis in "xy"
            for key in [f"PhysicalSize{axis.upper()}"]
        }
    except (ElementTree.ParseError, LookupError, ValueError):
        return {}  # the user is then asked for it
    return {f"openslide.mpp-{axis}": str(size) for axis, size in sizes.items()}
