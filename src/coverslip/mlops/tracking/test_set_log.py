"""The record of each time that a test set was scored: `registry/<study>/scorings.jsonl`."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from coverslip.core.errors import CoverslipError
from coverslip.core.git import now, user_name

if TYPE_CHECKING:
    from coverslip.training.saved_model import SavedModel

Scoring = dict[str, str]


def read_scorings(path: Path) -> dict[str, Scoring]:
    """Read the scorings in a file, by id."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    try:
        return {scoring["id"]: scoring for scoring in map(json.loads, filter(None, lines))}
    except (ValueError, KeyError) as error:
        raise CoverslipError(f"{path} is damaged ({error}). Restore it from git.") from None


def append_scorings(path: Path, scorings: Iterable[Scoring]) -> None:
    """Add lines. The file only grows, so git can merge two copies by their union."""
    if lines := "".join(json.dumps(scoring) + "\n" for scoring in scorings):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(lines)


def record_scoring(path: Path, model: SavedModel, purpose: str) -> None:
    """Note that a model scored its test set, if it has one."""
    if model.test_set:
        path.parent.mkdir(parents=True, exist_ok=True)
        scoring = {"format": "1", "id": uuid.uuid4().hex[:16], "at": now(), "model": model.hash}
        append_scorings(path, [scoring | {"by": user_name(path.parent), "purpose": purpose}])
