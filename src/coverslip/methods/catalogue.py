"""Methods by name: Coverslip's own, and those under the entry point `coverslip.methods`."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from coverslip.contract.method import Method
from coverslip.core.errors import CoverslipError, suggest

GROUP = "coverslip.methods"
# Named here, not in the package's metadata, because a model's own copy of the code has none.
BUILT_IN = {
    "slide-label": "coverslip.methods.slide_label.method:SlideLabel",
    "tile-label": "coverslip.methods.tile_label.method:TileLabel",
    "cell-detection": "coverslip.methods.cell_detection.method:CellDetection",
    "pdl1-tps": "coverslip.methods.pdl1_tps.method:Pdl1Tps",
    "multimodal-survival": "coverslip.methods.multimodal_survival.method:MultimodalSurvival",
    "nodal-burden": "coverslip.methods.nodal_burden.method:NodalBurden",
    "receptor-status": "coverslip.methods.receptor_status.method:ReceptorStatus",
    "key-features": "coverslip.methods.key_features.method:KeyFeatures",
}


def find_method(name: str) -> Method[Any]:
    """Load the method of this name."""
    if name in BUILT_IN:
        return EntryPoint(name, BUILT_IN[name], GROUP).load()()
    others = entry_points(group=GROUP)
    if name not in others.names:
        raise CoverslipError(
            f"There is no method '{name}'. {suggest(name, [*BUILT_IN, *others.names])}"
        )
    try:
        return others[name].load()()
    except (ImportError, TypeError) as error:
        raise CoverslipError(
            f"The method '{name}', in {others[name].module}, cannot be loaded: {error}. If it was"
            " written for Coverslip 0.3, follow the changelog's upgrade steps."
        ) from None
