"""Writing what a method draws over a slide, as pictures and as GeoJSON for QuPath."""

from pathlib import Path

from coverslip.contract.overlay import Overlay, grid_of, pictures_of
from coverslip.contract.slide_input import SlideInput
from coverslip.core.hashing import digest
from coverslip.features.store import SlideJob
from coverslip.reports.mask_picture import mask_picture, with_mask_key
from coverslip.reports.overlays import write_png
from coverslip.slides import qupath
from coverslip.slides.quality.summary import Quality
from coverslip.slides.quality.survey import THUMBNAIL_PX
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan

_LONGEST_STEM = 220  # bytes, of the 255 that a file's name may have


def overlay_stem(slide_id: str) -> str:
    """Give the start of the names of a slide's overlays. A very long id is cut, to leave room."""
    if len(slide_id.encode()) <= _LONGEST_STEM:
        return slide_id
    start = slide_id.encode()[: _LONGEST_STEM - 9].decode(errors="ignore")
    return f"{start}~{digest(slide_id)[:8]}"


def write_overlay(out: Path, slide: SlideInput, overlay: Overlay) -> list[str]:
    """Write one slide's files into `out`. Returns why any is missing, or shows no tissue."""
    try:
        grid = grid_of(slide, overlay)
    except SlideError as error:
        return [str(error)]
    stem = overlay_stem(slide.id)
    for name, picture in pictures_of(slide, overlay).items():
        write_png(out / f"{stem}.{name}.png", picture)
    tiles = {"tile": qupath.tile_shapes(grid, overlay.tiles)} if overlay.tiles else {}
    qupath.write_objects(out / f"{stem}.geojson", tiles | dict(overlay.objects), grid.bounds)
    return [slide.backdrop_fault] if slide.backdrop_fault else []


def write_quality(out: Path, job: SlideJob) -> None:
    """Draw what quality control found on a slide, if it found anything."""
    if job.plan and job.quality() != Quality():
        picture = with_mask_key(mask_picture(TilePlan.load(job.plan), THUMBNAIL_PX))
        write_png(out / f"{overlay_stem(job.file.id)}.quality.png", picture)
