"""Choosing one focal plane of a z-stack."""

from collections.abc import Sequence

from coverslip.slides.formats.sampling import blocks_at, detail, tissue_spots
from coverslip.slides.source import Source


def sharpest_plane(planes: Sequence[Source]) -> Source:
    """Choose the plane whose tissue has most fine detail; of equals, the one nearest the middle."""
    if len(planes) == 1:
        return planes[0]
    middle = len(planes) // 2
    spots = tissue_spots(planes[middle])

    def rank(index: int) -> tuple[float, int]:
        blocks = blocks_at(planes[index], 0, spots)
        return sum(float((detail(block) ** 2).mean()) for block in blocks), -abs(index - middle)

    best = max(range(len(planes)), key=rank)
    planes[best].notes += (f"read at focal plane {best + 1} of {len(planes)}, the sharpest",)
    return planes[best]
