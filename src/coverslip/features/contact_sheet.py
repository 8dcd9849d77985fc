"""A contact sheet of tissue masks, worst first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from coverslip.features.store import SlideJob
from coverslip.reports.mask_picture import MASK_COLOURS, mask_picture
from coverslip.reports.overlays import rasterise
from coverslip.reports.pages import data_uri, write_page
from coverslip.slides.quality.classes import ARTEFACTS, Kind
from coverslip.slides.tiling import TilePlan

MOST_PICTURES = 400
_STATUS_RANKS = {"failed": 5.0, "declined": 4.0, "no_tissue": 3.0}


def _review_priority(plan: TilePlan) -> tuple[float, str]:
    """Score how much a mask needs review, from 0 to 2, and say why. A flag outranks the rest."""
    if flags := plan.quality.flags:
        return 1 + plan.quality.tissue_lost, "; ".join(flags)
    tissue = plan.mask == Kind.TISSUE
    untiled = np.isnan(rasterise(plan, np.zeros(len(plan.coords)), tissue.shape))[tissue]
    missed = float(untiled.mean()) if len(untiled) else 1.0
    return max(
        (missed, f"{missed:.0%} of the tissue is in no tile"),
        (0.5 if tissue.mean() > 0.95 else 0.0, "no glass was found"),
        (0.5 if len(plan.coords) < 10 else 0.0, "very little tissue"),
    )


def _card(job: SlideJob) -> dict[str, Any]:
    card = vars(job) | {"slide": job.file.id, "rank": _STATUS_RANKS.get(job.status, 0)}
    if not job.plan:
        return card
    plan = TilePlan.load(job.plan)
    concern, reason = _review_priority(plan)
    return card | {
        "concern": reason if concern >= 0.15 and not card["rank"] else "",
        "rank": card["rank"] or concern,
        "tissue_mm2": plan.tissue_mm2,
        "quality": plan.quality,
    }


def _by_hospital(cards: list[dict[str, Any]], sites: Sequence[str | None]) -> list[dict[str, Any]]:
    """Count each hospital's flagged and declined slides, and average what each artefact cost."""
    rows = [
        {
            "hospital": site or "not given",
            "flagged": bool(quality.flags),
            "declined": quality.declined,
            "lost": quality.tissue_lost,
            **{kind.label: quality.lost.get(kind.label, 0.0) for kind in ARTEFACTS},
        }
        for card, site in zip(cards, sites, strict=True)
        if (quality := card.get("quality"))
    ]
    if not rows:
        return []
    each = pd.DataFrame(rows).groupby("hospital")
    table = each.mean().assign(**each[["flagged", "declined"]].sum(), slides=each.size())
    return list(table.sort_values("lost", ascending=False).reset_index().to_dict("records"))


def write_contact_sheet(
    path: Path, jobs: list[SlideJob], sites: Sequence[str | None] | None = None
) -> None:
    """Write an HTML page of the slides' masks, worst first. `sites` has each one's hospital."""
    cards = [_card(job) for job in jobs]
    hospitals = _by_hospital(cards, sites or ["All slides"] * len(cards))
    cards.sort(key=lambda card: -card["rank"])
    for card in cards[:MOST_PICTURES]:
        if card["plan"]:
            picture = mask_picture(TilePlan.load(card["plan"]), 360)[..., ::-1]
            jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
            card["image"] = data_uri(jpeg.tobytes(), "jpeg")
    write_page(
        path,
        "masks.html",
        title="Tissue masks",
        cards=cards,
        most=MOST_PICTURES,
        colours={kind.label: colour for kind, colour in MASK_COLOURS.items()},
        artefacts=[kind.label for kind in ARTEFACTS],
        hospitals=hospitals,
        by_hospital=bool(sites),
    )
