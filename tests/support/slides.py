import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from coverslip.demo import tissue
from coverslip.demo.pyramid import write_pyramid
from coverslip.slides.slide import Slide
from coverslip.slides.source import Level, Source

PINK = (215, 130, 190)


def scene(seed=0, nests=1, mpp=1.0):
    return tissue.render(tissue.lay_out(np.random.default_rng(seed), nests), mpp)


def write_scene(path, seed=0, nests=1, mpp=1.0, downsamples=(1, 4)):
    write_pyramid(path, scene(seed, nests, mpp), mpp, downsamples)
    return path


def glass(height, width, level=245):
    return np.full((height, width, 3), level, np.uint8)


def write_tiff(path, image, **options):
    tifffile.imwrite(path, image, tile=(256, 256), compression="zlib", metadata=None, **options)
    return path


def _apart(jpeg):
    """A JPEG's tables, and the rest of it with no hint of its colour space, as Aperio stores it."""
    tables, rest, at = b"", b"", 2
    while jpeg[at + 1] != 0xDA:
        segment = jpeg[at : at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])]
        if segment[1] in (0xDB, 0xC4):
            tables += segment
        elif segment[1] == 0xC0:
            rest += segment[:10] + b"".join(
                bytes([i]) + segment[11 + 3 * i : 13 + 3 * i] for i in range(3)
            )
        at += len(segment)
    scan = bytearray(jpeg[at:])
    scan[5:11:2] = range(3)
    return b"\xff\xd8" + tables + b"\xff\xd9", b"\xff\xd8" + rest + scan


def write_svs(path, image, mpp=0.5, power=20):
    """One level of 240-pixel RGB JPEG tiles that share their tables."""
    padded = np.pad(image, [(0, -side % 240) for side in image.shape[:2]] + [(0, 0)])
    rows = [
        row
        for band in np.vsplit(padded, len(padded) // 240)
        for row in np.hsplit(band, padded.shape[1] // 240)
    ]
    options = {"colorspace": "rgb", "outcolorspace": "rgb", "subsampling": "444", "optimize": False}
    parts = [_apart(bytes(imagecodecs.jpeg8_encode(tile.copy(), 85, **options))) for tile in rows]
    tifffile.imwrite(
        path,
        (tile for _, tile in parts),
        shape=image.shape,
        dtype="u1",
        tile=(240, 240),
        compression="jpeg",
        compressionargs={"outcolorspace": "rgb"},
        photometric="rgb",
        subsampling=(1, 1),
        jpegtables=parts[0][0],
        description=f"Aperio Image Library\n|AppMag = {power}|MPP = {mpp}",
        metadata=None,
    )
    return path


def damage(path, tiles, page=0):
    with tifffile.TiffFile(path) as tiff:
        spans = [
            (tiff.pages[page].dataoffsets[i], tiff.pages[page].databytecounts[i]) for i in tiles
        ]
    with path.open("r+b") as file:
        for offset, length in spans:
            file.seek(offset)
            file.write(b"\x13" * length)


class ArraySource(Source):
    def __init__(self, rgba, properties):
        self.image, self.properties = Image.fromarray(rgba).convert("RGBA"), properties
        self.levels = [Level(*self.image.size)]

    def read_block(self, level, column, row):
        return self.image.crop((512 * column, 512 * row, 512 * column + 512, 512 * row + 512))


def slide_of(pixels, mpp, **properties):
    named = {f"openslide.{key.replace('_', '-')}": str(value) for key, value in properties.items()}
    return Slide(ArraySource(pixels, named), "made up", mpp)


def read(slide, coords, size0, out_px, **options):
    batches = slide.read_tiles(np.array(coords), size0, out_px, **options)
    return np.concatenate([batch.pixels for batch in batches])


def centre_of_dark(tile):
    moments = cv2.moments((tile.mean(axis=2) < 128).astype("u1"))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
