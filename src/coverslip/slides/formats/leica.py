"""Leica SCN files that OpenSlide refuses, such as those of the Aperio Versa."""

from functools import partial

import tifffile

from coverslip.slides.formats.ome_tiff import parse_header
from coverslip.slides.formats.scans import StoredImage, open_scans
from coverslip.slides.formats.tiff_source import open_series
from coverslip.slides.source import SlideError, Source, mpp_properties

_LEAST_POWER = 2  # the camera that photographs the whole slide is recorded as about 0.6x


def open_leica(tiff: tifffile.TiffFile) -> Source:
    """Open the scans of an SCN file."""
    listed = parse_header(tiff.pages.first.description).findall("{*}collection/{*}image")
    images = []
    for image, series in zip(listed, tiff.series(squeeze=False), strict=True):
        page, view = series.keyframe, image.findall("{*}view")[0]
        x = float(view.attrib["sizeX"]) / 1000 / page.imagewidth  # the view is in nanometres
        y = float(view.attrib["sizeY"]) / 1000 / page.imagelength
        power = image.findtext(".//{*}objective")
        is_macro = power and float(power) < _LEAST_POWER
        if not is_macro and image.findtext(".//{*}illuminationSource") == "fluorescence":
            raise SlideError("it is a fluorescence scan. Coverslip reads brightfield slides.")
        header = mpp_properties(x, y) | ({"openslide.objective-power": power} if power else {})
        size, opener = (page.imagewidth, page.imagelength), partial(open_series, series, header)
        images.append(
            StoredImage("macro" if is_macro else "", *size, x, series.is_pyramidal, opener)
        )
    return open_scans(images)
