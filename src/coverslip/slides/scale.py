"""A slide's pixel size: read, checked, or stated by the user, and never guessed."""

from collections.abc import Mapping
from dataclasses import dataclass

from coverslip.slides.source import SlideError

PLAUSIBLE_MPP = (0.08, 4.0)
_MICRONS_PER_UNIT = {"centimeter": 10_000, "inch": 25_400}
_HOW_TO_STATE = (
    "State it: --slide-mpp on the command line, or cohort.mpp or cohort.mpp_column in a study."
)


@dataclass(frozen=True)
class Scale:
    """Microns per level-0 pixel, and any note that cohort validation should report."""

    mpp: float
    note: str = ""


def _number(properties: Mapping[str, str], key: str) -> float | None:
    try:
        return float(properties[key]) or None
    except KeyError, ValueError:
        return None


def _header_mpp(properties: Mapping[str, str], axis: str) -> float | None:
    if mpp := _number(properties, f"openslide.mpp-{axis}"):
        return mpp
    resolution = _number(properties, f"tiff.{axis.upper()}Resolution")
    unit = _MICRONS_PER_UNIT.get(properties.get("tiff.ResolutionUnit", ""))
    return unit / resolution if unit and resolution else None


def _problem(x: float, y: float) -> str:
    low, high = PLAUSIBLE_MPP
    if not low <= x <= high:
        return f"its header gives {x:.5g} µm per pixel, outside the plausible {low} to {high}"
    if abs(y / x - 1) > 0.01:
        return f"its header gives pixels that are not square ({x:.4g} by {y:.4g} µm)"
    return ""


def resolve_scale(
    name: str, properties: Mapping[str, str], stated: float | None, fallback: float | None
) -> Scale:
    """Find the pixel size. `stated` overrides the header; `fallback` replaces a useless one."""
    for given in (stated, fallback):
        if given is not None and not 0.01 <= given <= 100:
            raise SlideError(f"{name}: the stated pixel size {given} is not within 0.01 to 100 µm.")
    x = _header_mpp(properties, "x")
    if stated is not None:
        header = f"{x:.5g}" if x else "none"
        return Scale(stated, f"pixel size stated as {stated:g} µm (header: {header})")
    fault = _problem(x, _header_mpp(properties, "y") or x) if x else "it records no pixel size"
    if x is None or fault:
        if fallback is None:
            raise SlideError(f"{name}: {fault}. {_HOW_TO_STATE}")
        return Scale(fallback, f"pixel size stated as {fallback:g} µm, as {fault}")
    notes = []
    if fallback is not None and abs(fallback / x - 1) > 0.1:
        notes.append(f"its header's {x:.4g} µm per pixel is used, not the general {fallback:g}")
    power = _number(properties, "openslide.objective-power")
    # Scanners give about 10 µm per pixel divided by the objective's power.
    if power and not 0.65 <= x * power / 10 <= 1.5:
        notes.append(f"its {power:g}x objective disagrees with {x:.4g} µm per pixel, used here")
    return Scale(x, "; ".join(notes))
