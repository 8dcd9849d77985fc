"""Small slides in the formats that converters and archives write."""

import struct
from functools import cache

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr

from coverslip.slides.slide import open_slide

GLASS = (243, 242, 244)
HALF_MICRON = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


@cache
def section(seed=0):
    """Pink tissue with nuclei on glass, 640 by 400 pixels, so that edge tiles are partial."""
    pixels = np.full((400, 640, 3), GLASS, np.uint8)
    pixels[64:336, 128:576] = (215, 130, 190)
    for x, y in np.random.default_rng(seed).integers((140, 76), (564, 324), (150, 2)).tolist():
        cv2.circle(pixels, (x, y), 5, (90, 60, 140), -1, cv2.LINE_AA)
    return pixels


def label(height=512, width=768):
    """A photograph that is larger than the scan, and of a colour that the scan lacks."""
    return np.full((height, width, 3), (20, 230, 20), np.uint8)


def blurred(pixels):
    return cv2.GaussianBlur(pixels, (0, 0), 2)


def reduced(pixels, factor=4):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def assert_reads(path, wanted, tolerance=0.0, **options):
    """Check a slide's size, pixels and overview. Return its note."""
    with open_slide(path, **options) as slide:
        assert (slide.mpp, slide.bounds) == (0.5, (0, 0, *wanted.shape[1::-1]))
        assert np.abs(slide.overview(1) - wanted.astype(int)).mean() <= tolerance
        assert np.abs(slide.overview(4) - reduced(wanted).astype(int)).mean() <= 1 + 3 * tolerance
        return slide.note


def add_image(tiff, pixels, axes="YXS", pyramid=True, tile=(128, 128), metadata=None, **options):
    """Add an image to an OME-TIFF, with a SubIFD a quarter of its size."""
    options = {"photometric": "rgb" if "S" in axes else "minisblack", "tile": tile} | options
    metadata = {"axes": axes} | (HALF_MICRON if metadata is None else metadata)
    tiff.write(pixels, subifds=int(pyramid) or None, metadata=metadata, **options)
    if pyramid:
        y = axes.index("Y")
        height, width = pixels.shape[y : y + 2]
        cells = pixels.reshape(
            *pixels.shape[:y], height // 4, 4, width // 4, 4, *pixels.shape[y + 2 :]
        )
        tiff.write(
            cells.mean((y + 1, y + 3)).round().astype(pixels.dtype), subfiletype=1, **options
        )


def write_ome(path, pixels, axes="YXS", **options):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        add_image(tiff, pixels, axes, **options)
    return path


def write_ngff(path, planes, version="0.4", name=None, mpp=0.5, **attributes):
    """Write RGB focal planes as OME-Zarr with the axes t, c, z, y and x."""
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for factor in (1, 4):
        data = np.array([reduced(plane, factor) for plane in planes]).transpose(3, 0, 1, 2)[None]
        shards = None if version == "0.4" else (1, 3, 1, 512, 512)
        group.create_array(str(factor), data=data, chunks=(1, 1, 1, 256, 256), shards=shards)
        scale = {"type": "scale", "scale": [1, 1, 1, *[1000 * mpp * factor] * 2]}
        datasets.append({"path": str(factor), "coordinateTransformations": [scale]})
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": "nanometer"} for axis in "zyx"]
    attributes["multiscales"] = [{"name": name, "axes": axes, "datasets": datasets}]
    group.attrs.update(
        attributes if version == "0.4" else {"ome": attributes | {"version": version}}
    )
    return path


def _segment(name, body):
    return struct.pack("<16sqq", name, len(body), len(body)) + body


_CZI_ENCODERS = {
    4: imagecodecs.jpegxr_encode,
    6: lambda pixels: b"\1" + imagecodecs.zstd_encode(pixels[..., ::-1].tobytes()),
}


def write_czi(path, tiles, compression=4):
    """Write tiles at 0.5 µm, each given as (pixels, x, y, downsample, other axes)."""
    body, entries = b"", b""
    for number, (pixels, x, y, downsample, place) in enumerate(tiles):
        height, width = pixels.shape[:2]
        axes = [(b"X", x, width * downsample, width), (b"Y", y, height * downsample, height)]
        place = {"C": 0, "S": 0, "M": number} | place
        axes += [(name.encode(), start, 1, 1) for name, start in place.items()]
        kind = 3 if pixels.ndim == 3 else 1  # 8-bit colour, or 16-bit grey
        entry = struct.pack(
            "<2siqiiB5xi", b"DV", kind, 544 + len(body), 0, compression, downsample > 1, len(axes)
        )
        entry += b"".join(struct.pack("<4siifi", *axis[:3], 0, axis[3]) for axis in axes)
        data = bytes(_CZI_ENCODERS[compression](np.ascontiguousarray(pixels)))
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        body, entries = body + _segment(b"ZISRAWSUBBLOCK", head + data), entries + entry
    sizes = "".join(f'<Distance Id="{axis}"><Value>5e-07</Value></Distance>' for axis in "XY")
    scaling = f"<Scaling><Items>{sizes}</Items></Scaling>"
    xml = f"<ImageDocument><Metadata>{scaling}</Metadata></ImageDocument>"
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml.encode())
    directory = _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(tiles)) + entries)
    places = (544 + len(body) + len(metadata), 544 + len(body))
    header = struct.pack("<i12x32xiqq", 1, 0, *places).ljust(512, b"\0")
    path.write_bytes(_segment(b"ZISRAWFILE", header) + body + metadata + directory)
    return path


def write_instance(path, pixels, series, kind="VOLUME", mpp=0.5, **tags):
    """Write one uncompressed DICOM file of a slide."""
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, [(0, -height % 128), (0, -width % 128), (0, 0)], mode="edge")
    frames = padded.reshape(len(padded) // 128, 128, -1, 128, 3).swapaxes(1, 2)
    data, measures, shared = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing, shared.PixelMeasuresSequence = [mpp / 1000] * 2, [measures]
    data.update(
        {
            "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": pydicom.uid.generate_uid(),
            "SeriesInstanceUID": f"1.2.{series}",
            "ImageType": ["ORIGINAL", "PRIMARY", kind, "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "PhotometricInterpretation": "RGB",
            "SamplesPerPixel": 3,
            "HighBit": 7,
            "NumberOfFrames": frames.shape[0] * frames.shape[1],
            "TotalPixelMatrixColumns": width,
            "TotalPixelMatrixRows": height,
            "SharedFunctionalGroupsSequence": [shared],
            "PixelData": frames.tobytes(),
        }
        | dict.fromkeys(("Rows", "Columns"), 128)
        | dict.fromkeys(("BitsAllocated", "BitsStored"), 8)
        | dict.fromkeys(("PlanarConfiguration", "PixelRepresentation"), 0)
        | tags
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, series, name="{:06}.dcm", pixels=None, **tags):
    """Write a DICOM slide as three files: its label, its full level and a coarser one."""
    pixels = section(series) if pixels is None else pixels
    write_instance(folder / name.format(1), label(128, 128), series, "LABEL", **tags)
    write_instance(folder / name.format(2), pixels, series, **tags)
    write_instance(folder / name.format(3), reduced(section(series)), series, mpp=2, **tags)
    return folder
