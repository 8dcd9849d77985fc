"""Changing the champion.

Git's file is written first, in one atomic step, and the alias follows. A kill between the two
leaves a mismatch that `champion` refuses and `sync` fixes.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from coverslip.core.errors import CoverslipError
from coverslip.core.files import write_text
from coverslip.core.git import now
from coverslip.mlops.gate.verdict import Verdict
from coverslip.mlops.promotion.cards import card
from coverslip.mlops.promotion.champion_file import ChampionFile, Event
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry, Version

Judge = Callable[[Version, Version | None], Verdict]

_PROPOSED = "is only proposed: it goes live when CI passes its merge, and a revert withdraws it."


class AbsentChampionError(CoverslipError):
    """Git names a model that the store does not hold."""


class RefusedError(CoverslipError):
    """The gate refused a promotion."""

    def __init__(self, verdict: Verdict, advice: str = "") -> None:
        super().__init__(f"The champion is unchanged.\n\n{verdict.table()} {advice}".strip())


@dataclass(frozen=True)
class ChampionStore:
    """One study's champion, in git's `folder` and in the registry. `user` is who acts."""

    registry: Registry
    audit: Audit
    folder: Path
    user: str

    @property
    def path(self) -> Path:
        return self.folder / "champion.yaml"

    def version_of(self, model_hash: str | None) -> Version | None:
        """Find the registered version of a model that git names."""
        version = self.registry.find(model_hash) if model_hash else None
        if model_hash and version is None:
            raise AbsentChampionError(
                f"Git names the {self.registry.study} model {model_hash[:12]}, which is not in"
                f" {self.registry.location}. Set MLFLOW_TRACKING_URI to the store that has it, or"
                " refill this one: `dvc repro`, if need be after `git checkout` and `dvc pull` of"
                " the commit that promoted it."
            )
        return version

    def named(self) -> Version | None:
        """Return the champion according to git."""
        return self.version_of(ChampionFile.read(self.path).champion)

    def champion(self) -> Version | None:
        """Return the champion. Raise if git and the registry disagree on it."""
        named, live = self.named(), self.registry.live()
        if (named and named.hash) != (live and live.hash):
            if ChampionFile.read(self.path).awaits_merge(self.audit.moves()):
                raise CoverslipError(f"{live} is live. {named} {_PROPOSED}")
            raise CoverslipError(
                f"Git names {named or 'no model'} as champion, and MLflow's alias names"
                f" {live or 'none'}. If this clone is behind, `git pull`. Otherwise"
                f" `coverslip promote {self.registry.study} --sync` makes the alias follow git."
            )
        return named

    def _lock(self) -> FileLock:
        return FileLock(self.registry.location.state / f"promote-{self.registry.study}.lock")

    def promote(self, version: Version, judge: Judge, reason: str, propose: bool) -> Verdict | None:
        """Gate `version` against the champion, and promote it. None if it is the champion.

        With `propose` only git's files change, for a pull request.
        """
        with self._lock():
            moves, champion = len(self.audit.moves()), self.champion()
            if champion and champion.hash == version.hash:
                return None
            verdict = judge(version, champion)
            if not verdict.passed:
                raise RefusedError(verdict)
            self._change("promote", version, reason, None if propose else moves)
            return verdict

    def rollback(self, reason: str, propose: bool) -> Version:
        """Restore the previous champion. It is not gated again."""
        with self._lock():
            moves, _ = len(self.audit.moves()), self.champion()
            stack = ChampionFile.read(self.path).champion_stack()
            previous = self.version_of(stack[-2]) if len(stack) > 1 else None
            if previous is None:
                raise CoverslipError(f"{self.registry.study} has no earlier champion to restore.")
            self.registry.load(previous, afresh=True)
            self._change("rollback", previous, reason, None if propose else moves)
            return previous

    def _change(
        self,
        action: Literal["promote", "rollback"],
        version: Version,
        reason: str,
        move: int | None,
    ) -> None:
        if not reason.strip():
            raise CoverslipError("The reason is empty. Say why, for the champion's history.")
        before = ChampionFile.read(self.path)
        values = {
            "action": action,
            "model": version.hash,
            "version": version.number,
            "by": self.user,
            "at": now(),
            "reason": reason,
            "proposed": move is None,
        }
        event = Event.parse(values, "--reason")
        before.after(event).write(self.path)
        if move is not None:
            last = self.audit.moves()[:move][-1:]
            unfinished = any(other["model"] != before.champion for other in last)
            if unfinished or not self._move(move, event.to_json(), version):
                before.write(self.path)
                raise CoverslipError(
                    "Another promotion went first, so this one is undone. Pull its commit, or"
                    f" run `coverslip promote {self.registry.study} --sync`; then try again."
                )
        write_text(self.folder / "card.md", card(self.registry, self.audit, version))

    def _move(self, number: int, record: dict[str, object], version: Version | None) -> bool:
        if not self.audit.claim(number, record | {"id": uuid.uuid4().hex[:8]}):
            return False
        self.registry.set_live(version)
        return True

    def _require_current(self, file: ChampionFile, moves: list[dict[str, Any]]) -> None:
        """On a team's store, refuse to follow a file that is behind, or ahead of its review."""
        known = {(event.model, event.at) for event in file.history}
        last = next((move for move in reversed(moves) if move["action"] != "sync"), None)
        if (
            last
            and last["model"] == moves[-1]["model"]
            and (last["model"], last["at"]) not in known
        ):
            raise CoverslipError(
                f"{last['by']} changed the champion at {last['at']}, and this clone does"
                " not have that commit. Pull it, or add --force to undo their change."
            )
        if file.awaits_merge(moves):
            raise CoverslipError(f"This change {_PROPOSED} Add --force to override that.")

    def sync(self, judge: Judge, force: bool = False, gated: bool = False) -> Version | None:
        """Make the alias follow git. A model that was never live is gated, unless `gated`.

        With `force`, a store that has no history accepts git's champion without gating it.
        """
        with self._lock():
            file, moves = ChampionFile.read(self.path), self.audit.moves()
            named, live = self.version_of(file.champion), self.registry.live()
            if (live and live.hash) == file.champion == (moves[-1]["model"] if moves else None):
                return named
            if self.registry.location.configured and not (force or gated):
                self._require_current(file, moves)
            trusted = gated or (force and not moves)
            if named and not trusted and not self.audit.was_live(named.hash):
                verdict = judge(named, live)
                if not verdict.passed:
                    lost = "This store has no history; --force restores git's champion as it is."
                    raise RefusedError(verdict, "Revert its commit." if moves else lost)
            if named:
                self.registry.load(named, afresh=True)
            resync = {"action": "sync", "model": file.champion, "by": self.user, "at": now()}
            record = file.history[-1].to_json() if file.pending(moves) else resync
            if not self._move(len(moves), dict(record), named):
                raise CoverslipError("Another promotion is under way. Try again.")
            return named
