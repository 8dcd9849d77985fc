"""OME-TIFF: several images, each with its own pyramid, channels and focal planes."""

from functools import partial
from xml.etree import ElementTree

import tifffile

from coverslip.core.errors import format_list
from coverslip.slides.formats.colour import Channel
from coverslip.slides.formats.scans import StoredImage, open_scans
from coverslip.slides.formats.tiff_source import open_series
from coverslip.slides.source import SlideError, Source, mpp_properties

_MICRONS = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}


def parse_header(text: str) -> ElementTree.Element:
    """Parse an XML header. A DOCTYPE is refused, since its entities could fill the memory."""
    try:
        if "<!DOCTYPE" not in text:
            return ElementTree.fromstring(text)
    except ElementTree.ParseError:
        pass
    raise SlideError("its header is not plain, well-formed XML. Copy or convert it again.")


def _pixel_size(pixels: ElementTree.Element, axis: str) -> float | None:
    key = f"PhysicalSize{axis}"
    try:
        return float(pixels.attrib[key]) * _MICRONS[pixels.get(f"{key}Unit", "µm")]
    except KeyError, ValueError:
        return None  # the user is then asked for it


def _channel(element: ElementTree.Element) -> Channel:
    rgba = element.get("Color")
    name = element.get("Name") or element.get("Fluor", "")
    return Channel(name, int(rgba) >> 8 & 0xFFFFFF if rgba else None)


def _stored_image(pixels: ElementTree.Element, series: tifffile.TiffPageSeries) -> StoredImage:
    x, y = _pixel_size(pixels, "X"), _pixel_size(pixels, "Y")
    channels = [_channel(channel) for channel in pixels.findall("{*}Channel")]
    opener = partial(open_series, series, mpp_properties(x, y), channels)
    page = series.keyframe
    return StoredImage(
        series.name, page.imagewidth, page.imagelength, x, series.is_pyramidal, opener
    )


def open_ome_tiff(tiff: tifffile.TiffFile) -> Source:
    """Open the scans of an OME-TIFF, which must have been opened with `_multifile=False`."""
    header = parse_header(tiff.ome_metadata or "")
    listed = header.findall("{*}Image/{*}Pixels[{*}TiffData]")
    found = [series for series in tiff.series(squeeze=False) if series.kind == "ome"]
    if not found:
        others = {e.get("FileName") or e.get("MetadataFile") for e in header.iter()}
        if names := sorted(filter(None, others - {tiff.filename})):
            raise SlideError(
                f"its image is spread over other files ({format_list(names, 3)}). Join them in one"
                " OME-TIFF with Bio-Formats' bfconvert."
            )
    if not found or len(found) != len(listed):
        raise SlideError(
            f"its header lists {len(listed)} images, of which {len(found)} can be found. Copy or"
            " convert it again."
        )
    return open_scans([_stored_image(*pair) for pair in zip(listed, found, strict=True)])
