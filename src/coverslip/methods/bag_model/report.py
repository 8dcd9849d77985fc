"""The report's account of which candidate won."""

from collections.abc import Iterator, Sequence

import pandas as pd

from coverslip.contract.trained_model import TrainedModel
from coverslip.methods.bag_model.blend import Blend
from coverslip.methods.bag_model.settings import CLINICAL, MEAN, PROTOTYPES, TOP_TILES
from coverslip.reports.sections import Section

_TITLE = "Which candidate won"
_FINDS = {
    MEAN: "what most of the tissue has in common",
    PROTOTYPES: "which kinds of tissue are present",
    TOP_TILES: "a few tiles that stand out from the rest",
    CLINICAL: "what the clinical variables say",
}
_METHOD = (
    "Candidates are blended by their predictions for training patients whom they left out; the"
    " shares stay near fixed ones unless one is clearly better. The concordance, which for two"
    " classes is the AUC, is of those predictions in the final model, so it is no held-out result."
    " Tile scores are blended in the same way."
)
# In standard errors: above chance, which the best of several passes by luck, and between two.
_SIGNAL, _APART = 3, 2


def _leaders(blend: Blend) -> list[str]:
    """Name the best candidate, and then any that are too close to it; none if it may be chance."""
    ranked = sorted(blend.concordance, key=lambda name: -blend.concordance[name])
    best = blend.concordance[ranked[0]]
    if best <= 0.5 + _SIGNAL * blend.error:
        return []
    return [name for name in ranked if blend.concordance[name] > best - _APART * blend.error]


def _verdict(blend: Blend) -> str:
    match _leaders(blend):
        case [best]:
            return f"The clear winner is {best}."
        case [best, *close]:
            return f"The best is {best}, but this cohort cannot tell it from {' or '.join(close)}."
    return "None did clearly better than chance, so the shares and the pictures mean little."


def _candidates(blend: Blend) -> pd.DataFrame:
    return pd.DataFrame(
        {"candidate": name, "finds": _FINDS.get(name, "the tiles that its attention picks")}
        | {"concordance": concordance, "share of the blend": round(blend.shares[name], 2)}
        for name, concordance in sorted(blend.concordance.items(), key=lambda pair: -pair[1])
    )


def candidate_sections(
    model: TrainedModel, part: str, targets: Sequence[str] = ("",), note: str = ""
) -> Iterator[Section]:
    """Compare the candidates in `part`, whose `targets` are named in order. `note` is added."""
    blends = [Blend(**blend) for blend in model.part(part).info.get("blends", ())]
    if not blends or len(blends[0].shares) == 1:
        return
    if len(blends) == 1:
        text = f"{_verdict(blends[0])} {_METHOD} {note}".strip()
        yield Section(_TITLE, text, {"Candidates": _candidates(blends[0])})
        return
    rows = [
        {"target": target, "best": ", ".join(_leaders(blend)) or "none is clearly above chance"}
        | {"concordance": max(blend.concordance.values())}
        | {f"share of {name}": round(share, 2) for name, share in blend.shares.items()}
        for target, blend in zip(targets, blends, strict=True)
    ]
    table = pd.DataFrame(rows).sort_values("concordance", ascending=False)
    yield Section(_TITLE, _METHOD, {"Candidates": table})
