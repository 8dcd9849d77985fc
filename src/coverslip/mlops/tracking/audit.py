"""A study's audit trail in the store, from every clone: test-set scorings and alias moves.

Both live on one MLflow run. A run's parameter can be written only once, so logging the next
numbered move is an atomic claim that two promotions cannot both win.
"""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coverslip.mlops.tracking import test_set_log
from coverslip.mlops.tracking.registry import MlflowException, Registry

if TYPE_CHECKING:
    from coverslip.training.saved_model import SavedModel

_EXPERIMENT, _SCORING, _MOVE = "coverslip.audit", "scoring.", "move."


class Audit:
    """A study's audit run. `scorings_file` is git's copy of the scorings."""

    def __init__(self, registry: Registry, scorings_file: Path) -> None:
        self._registry, self._client, self._file = registry, registry.client, scorings_file

    @cached_property
    def _run_id(self) -> str:
        experiment, study = self._registry.experiment(_EXPERIMENT), self._registry.study

        def oldest() -> list[Any]:
            order = ["attributes.start_time ASC"]
            return self._client.search_runs([experiment], f"tags.study = '{study}'", order_by=order)

        if not oldest():
            run = self._client.create_run(experiment, tags={"study": study}, run_name=study)
            self._client.set_terminated(run.info.run_id)
        return str(oldest()[0].info.run_id)

    def _entries(self, kind: str, prefix: str) -> list[dict[str, Any]]:
        values = getattr(self._client.get_run(self._run_id).data, kind)
        return [json.loads(values[key]) for key in sorted(values) if key.startswith(prefix)]

    def record_scoring(self, model: SavedModel, purpose: str) -> None:
        test_set_log.record_scoring(self._file, model, purpose)

    def scorings(self) -> list[test_set_log.Scoring]:
        """List every test-set scoring, after syncing git's file and the store both ways."""
        local = test_set_log.read_scorings(self._file)
        stored = {scoring["id"]: scoring for scoring in self._entries("tags", _SCORING)}
        for key in local.keys() - stored.keys():
            self._client.set_tag(self._run_id, _SCORING + key, json.dumps(local[key]))
        test_set_log.append_scorings(
            self._file, [stored[key] for key in stored if key not in local]
        )
        return sorted((local | stored).values(), key=lambda scoring: scoring["at"])

    def moves(self) -> list[dict[str, Any]]:
        """List each move of the alias, oldest first."""
        return self._entries("params", _MOVE)

    def was_live(self, model_hash: str) -> bool:
        """Tell whether the alias has ever named this model."""
        return any(move["model"] == model_hash for move in self.moves())

    def claim(self, number: int, move: dict[str, Any]) -> bool:
        """Record a move as the `number`th, from 0. False if another has taken that place."""
        try:
            self._client.log_param(self._run_id, f"{_MOVE}{number:06d}", json.dumps(move))
        except MlflowException as error:
            if error.error_code == "INVALID_PARAMETER_VALUE":
                return False
            raise
        return True
