"""A contact sheet of tissue masks, worst first."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from coverslip.features.store import SlideJob
from coverslip.reports.overlays import mask_picture, rasterise
from coverslip.reports.pages import data_uri, write_page
from coverslip.slides.tiling import TilePlan

MOST_PICTURES = 400


def _review_priority(plan: TilePlan) -> tuple[float, str]:
    """Score how much a mask needs review, from 0 to 1, and give the main reason."""
    tissue = plan.mask == 1
    untiled = np.isnan(rasterise(plan, np.zeros(len(plan.coords)), tissue.shape))[tissue]
    missed = float(untiled.mean()) if len(untiled) else 1.0
    ink = plan.ink_mm2 / (plan.ink_mm2 + plan.tissue_mm2 + 1e-9)
    return max(
        (ink, f"ink is {ink:.0%} of the marked area"),
        (missed, f"{missed:.0%} of the tissue is in no tile"),
        (0.5 if tissue.mean() > 0.95 else 0.0, "no glass was found"),
        (0.5 if len(plan.coords) < 10 else 0.0, "very little tissue"),
    )


def write_contact_sheet(path: Path, jobs: list[SlideJob]) -> None:
    """Write an HTML page of the slides' tissue masks, worst first."""
    cards: list[dict[str, Any]] = [vars(job) | {"slide": job.file.id} for job in jobs]
    for card in cards:
        card |= {"rank": {"failed": 3.0, "no_tissue": 2.0}.get(card["status"], 0), "concern": ""}
        if card["plan"]:
            plan = TilePlan.load(card["plan"])
            concern, reason = _review_priority(plan)
            card["concern"] = reason if concern >= 0.15 and not card["rank"] else ""
            card["rank"] = card["rank"] or concern
            card["areas"] = f"{plan.tissue_mm2:.2f} mm² tissue, {plan.ink_mm2:.2f} mm² ink"
    cards.sort(key=lambda card: -card["rank"])
    for card in cards[:MOST_PICTURES]:
        if card["plan"]:
            picture = mask_picture(TilePlan.load(card["plan"]), 360)[..., ::-1]
            jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
            card["image"] = data_uri(jpeg.tobytes(), "jpeg")
    write_page(path, "masks.html", title="Tissue masks", cards=cards, most=MOST_PICTURES)
