"""Plain images: PNG, JPEG and untiled TIFF."""

import io
import warnings
from pathlib import Path

from PIL import Image, ImageCms

from coverslip.slides.source import Level, SlideError, Source


class ImageSource(Source):
    """Holds the whole image in memory. Its dpi describes a printout, so it is not read."""

    def __init__(self, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns well below its own limit
            self._image = Image.open(path)
        if self._image.mode not in ("RGB", "RGBA", "P", "L", "LA"):
            self._image.close()
            raise SlideError(
                f"its pixels are '{self._image.mode}', not 8-bit brightfield colour."
                " Export it as RGB."
            )
        self.levels = [Level(*self._image.size)]
        self.properties = {}
        if profile := self._image.info.get("icc_profile"):
            self.profile = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        self._image.load()

    def read_block(self, level: int, column: int, row: int) -> Image.Image:
        size = self.levels[0]
        x, y = column * size.block_width, row * size.block_height
        right, bottom = x + size.block_width, y + size.block_height
        inside = self._image.crop((x, y, min(right, size.width), min(bottom, size.height)))
        return inside.convert("RGBA")

    def close(self) -> None:
        self._image.close()
