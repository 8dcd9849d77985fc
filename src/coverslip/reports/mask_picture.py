"""The picture of what quality control found on a slide."""

import string
from itertools import cycle

import cv2
import numpy as np

from coverslip.reports.overlays import rasterise, with_key
from coverslip.slides.quality.classes import Kind
from coverslip.slides.tiling import TilePlan

MASK_COLOURS = {
    Kind.TISSUE: (0, 160, 0),
    Kind.PEN: (230, 0, 0),
    Kind.FOLD: (255, 150, 0),
    Kind.BLUR: (0, 200, 230),
    Kind.BUBBLE: (235, 220, 0),
    Kind.COVERSLIP_EDGE: (20, 20, 220),
    Kind.CONTROL: (200, 0, 200),
}


def mask_picture(plan: TilePlan, side: int) -> np.ndarray:
    """Draw the slide with its tissue outlined, its tiles shaded, and what was left out coloured."""
    scale = side / max(plan.thumbnail.shape)
    size = [max(1, round(length * scale)) for length in plan.thumbnail.shape[1::-1]]
    picture = cv2.resize(plan.thumbnail, size, interpolation=cv2.INTER_AREA)
    tiled = ~np.isnan(rasterise(plan, np.zeros(len(plan.coords)), picture.shape))
    picture[tiled] = 0.86 * picture[tiled] + 0.14 * np.array([0, 90, 255])
    mask = cv2.resize(plan.mask, size, interpolation=cv2.INTER_NEAREST)
    for kind, colour in MASK_COLOURS.items():
        region = mask == kind
        if kind != Kind.TISSUE:
            picture[region] = 0.6 * picture[region] + 0.4 * np.array(colour)
        outlines, _ = cv2.findContours(
            region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(picture, outlines, -1, colour, 1)
    labelled = [("control?", outline) for outline in plan.quality.possible_controls]
    for letter, group in zip(cycle(string.ascii_uppercase), plan.quality.repeats):
        labelled += [(f"{letter}{number}", own) for number, own in enumerate(group, start=1)]
    for label, outline in labelled:
        centre = (np.mean(outline, axis=0) - plan.bounds[:2]) * size[0] / plan.bounds.width
        place = np.add(centre, (-5 * len(label), 6)).astype(int).clip(0).tolist()
        for colour, thickness in (((255, 255, 255), 5), ((0, 0, 0), 1)):
            cv2.putText(picture, label, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, thickness)
    return picture


def with_mask_key(picture: np.ndarray) -> np.ndarray:
    """Add the key to a mask's colours below its picture."""
    return with_key(
        picture, [kind.label for kind in MASK_COLOURS], np.array([*MASK_COLOURS.values()])
    )
