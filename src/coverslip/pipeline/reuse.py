"""Registered models whose network is reused as a part of a study's model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from coverslip.cohort.labels import classes_compatible
from coverslip.contract.parts import Part, Reusable
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.settings import read_yaml
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study

if TYPE_CHECKING:
    from coverslip.training.saved_model import SavedModel


@dataclass(frozen=True)
class ReusedPart:
    """A model, and its network. If it `shapes_scores`, its patients cannot be held out."""

    model: SavedModel
    part: Part
    shapes_scores: bool


def references(project: Project, study: Study) -> dict[str, tuple[str, str]]:
    """Resolve each reused part to a study and a version. A study alone means git's champion."""
    found = {}
    for part, reference in study.config.reuse.items():
        name, _, version = reference.partition("/")
        champion = project.registry(project.require(name)) / "champion.yaml"
        if version in ("", "champion"):
            stored = read_yaml(champion) if champion.exists() else {}
            version = stored.get("champion") or "champion"
        found[part] = name, version
    return found


def _incompatibility(model: SavedModel, wanted: Reusable, mpp: float) -> str:
    if model.method.name != wanted.method:
        return f"is of {model.method.name}, not of {wanted.method}"
    tiling, classes = model.require_pixels().tiling, model.outcome.classes
    if wanted.explains:
        if absent := [name for name in wanted.classes if name not in classes]:
            return f"has the classes {format_list(classes)}, and not {format_list(absent)}"
        return ""
    if not classes_compatible(classes, wanted.classes) or (
        wanted.method != "tile-label" and classes != wanted.classes
    ):
        return (
            f"has the classes {format_list(classes)}, where {format_list(wanted.classes)} are"
            f" needed, in order"
        )
    side = model.part("network").info.get("tile_px")
    if abs(tiling.mpp / mpp - 1) > 0.1 or (wanted.tile_px or side) != side:
        return (
            f"takes {side or 'any'} pixels at {tiling.mpp:g} µm, not"
            f" {wanted.tile_px or side or 'any'} at {mpp:g}; change tiling to match"
        )
    return ""


def reused_parts(project: Project, study: Study) -> dict[str, ReusedPart]:
    """Fetch and check the models that a study names under `reuse`."""
    found = {}
    for part, (name, version) in references(project, study).items():
        from coverslip.pipeline.registry import load_model

        model = load_model(name, version, project.root)
        wanted = study.setup.parts[part].reusable
        assert wanted is not None
        if problem := _incompatibility(model, wanted, study.config.tiling.mpp):
            raise CoverslipError(f"reuse.{part}: {model.name} {problem}.")
        tiling = model.require_pixels().tiling
        if not wanted.explains and tiling.stain != study.config.tiling.stain:
            raise CoverslipError(f"reuse.{part}: {model.name} has another tiling.stain. Match it.")
        network = model.part("network")
        about = {"reused": model.hash, "mpp": tiling.mpp, "names": model.outcome.classes}
        found[part] = ReusedPart(
            model, Part(network.arrays, {**network.info, **about}), not wanted.explains
        )
    return found
