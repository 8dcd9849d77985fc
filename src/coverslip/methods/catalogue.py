"""Methods by name: Coverslip's own, and those under the entry point `coverslip.methods`."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from coverslip.contract.method import Method
from coverslip.core.errors import CoverslipError, suggest

GROUP = "coverslip.methods"
# Named here, not in the package's metadata, because a model's own copy of the code has none.
BUILT_IN = {
    "slide-label": "coverslip.methods.slide_label:SlideLabel",
    "tile-label": "coverslip.methods.tile_label:TileLabel",
    "cell-detection": "coverslip.methods.cell_detection:CellDetection",
    "pdl1-tps": "coverslip.methods.pdl1_tps:Pdl1Tps",
    "multimodal-survival": "coverslip.methods.multimodal_survival:MultimodalSurvival",
    "nodal-burden": "coverslip.methods.nodal_burden:NodalBurden",
    "receptor-status": "coverslip.methods.receptor_status:ReceptorStatus",
    "key-features": "coverslip.methods.key_features:KeyFeatures",
}


def find_method(name: str) -> Method[Any]:
    """The method of this name."""
    if name in BUILT_IN:
        return EntryPoint(name, BUILT_IN[name], GROUP).load()()
    others = entry_points(group=GROUP)
    if name not in others.names:
        raise CoverslipError(
            f"There is no method '{name}'. {suggest(name, [*BUILT_IN, *others.names])}"
        )
    return others[name].load()()
