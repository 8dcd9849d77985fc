import numpy as np
import pytest

from coverslip.slides.discovery import find_slides
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError


@pytest.mark.long
def test_each_converted_file_holds_the_reference_scene(real_data):
    slides = {slide.id: slide.path for slide in find_slides(real_data / "awkward/slides")}
    assert len(slides) == len(list((real_data / "awkward/slides").iterdir()))
    with pytest.raises(SlideError, match=r"Ventana BIF .* cannot be stitched"):
        open_slide(slides.pop("ventana_left"))
    del slides["yellow_glass"]
    reference = open_slide(slides["reference"]).read_region(0, 0, 768, 512).astype(int)
    for name, path in slides.items():
        with open_slide(path) as slide:
            assert np.abs(slide.read_region(0, 0, 768, 512) - reference).mean() < 2.5, name
