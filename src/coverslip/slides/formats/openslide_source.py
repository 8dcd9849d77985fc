"""Every format that OpenSlide reads."""

from pathlib import Path

import openslide
from PIL import Image

from coverslip.slides.source import Level, Source, block_side


class OpenSlideSource(Source):
    """Reads blocks that match the storage tiles, so that each is decoded once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._slide = openslide.OpenSlide(path)
        self._downsamples = self._slide.level_downsamples
        self.properties = dict(self._slide.properties)
        self.profile = self._slide.color_profile
        self.levels = [
            Level(width, height, self._block_side(i, "width"), self._block_side(i, "height"))
            for i, (width, height) in enumerate(self._slide.level_dimensions)
        ]

    def _block_side(self, level: int, side: str) -> int:
        return block_side(int(self.properties.get(f"openslide.level[{level}].tile-{side}", 0)))

    def read_block(self, level: int, column: int, row: int) -> Image.Image | None:
        width, height = self.levels[level].block_width, self.levels[level].block_height
        scale = self._downsamples[level]
        corner = (round(column * width * scale), round(row * height * scale))
        try:
            return self._slide.read_region(corner, level, (width, height))
        except openslide.OpenSlideError:
            # A handle that has failed once fails for good, in every thread: ask a fresh one.
            self._slide = openslide.OpenSlide(self._path)
        try:
            with openslide.OpenSlide(self._path) as alone:
                return alone.read_region(corner, level, (width, height))
        except openslide.OpenSlideError:
            return None

    def close(self) -> None:
        self._slide.close()
