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
    "Candidates are blended by their predictions for training patients whom they left out. The"
    " concordance, which for two classes is the AUC, is of those predictions, so it is no held-out"
    " result. The tile scores below are blended in the same way."
)
_NO_SIGNAL = 0.55  # concordance


def _winner(blend: Blend) -> str | None:
    if max(blend.concordance.values()) < _NO_SIGNAL:
        return None
    return max(blend.shares, key=blend.shares.__getitem__)


def _one_target(blend: Blend) -> Section:
    rows = [
        {"candidate": name, "finds": _FINDS.get(name, "the tiles that its attention picks")}
        | {"share of the blend": round(share, 2), "concordance": blend.concordance[name]}
        for name, share in sorted(blend.shares.items(), key=lambda pair: -pair[1])
    ]
    said = (
        "No candidate did clearly better than chance, so the shares and the pictures mean little."
    )
    if winner := _winner(blend):
        said = f"In the final model, {winner} leads, with {blend.shares[winner]:.0%} of the blend."
    return Section(_TITLE, f"{said} {_METHOD}", {"Candidates": pd.DataFrame(rows)})


def candidate_sections(
    model: TrainedModel, part: str, targets: Sequence[str] = ("",)
) -> Iterator[Section]:
    """Show each candidate's share of the blend in `part`. `targets` names its targets, in order."""
    blends = [Blend(**blend) for blend in model.part(part).info.get("blends", ())]
    if not blends or len(blends[0].shares) == 1:
        return
    if len(blends) == 1:
        yield _one_target(blends[0])
        return
    rows = [
        {"target": target, "leads": _winner(blend) or "none is clearly above chance"}
        | {f"share of {name}": round(share, 2) for name, share in blend.shares.items()}
        | {"best concordance": max(blend.concordance.values())}
        for target, blend in zip(targets, blends, strict=True)
    ]
    table = pd.DataFrame(rows).sort_values("best concordance", ascending=False)
    yield Section(_TITLE, _METHOD, {"Candidates": table})
