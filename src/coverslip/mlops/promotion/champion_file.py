"""Git's record of the champion: `registry/<study>/champion.yaml`."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, model_validator

from coverslip.core.files import write_text
from coverslip.core.settings import Settings, read_yaml

_HEADING = "# Written by `coverslip promote` and `coverslip rollback`.\n"


class Event(Settings):
    """Who changed the champion, when and why. Models are named by their content hash."""

    action: Literal["promote", "rollback"]
    model: str = Field(pattern=r"^[0-9a-f]{32}$")
    version: int
    by: str = Field(max_length=200)
    at: str
    reason: str = Field(max_length=800)
    proposed: bool = Field(False, description="made for a pull request, whose merge applies it")


class ChampionFile(Settings):
    """The champion, and the history that led to it."""

    format: int = Field(1, le=1)
    champion: str | None = None
    history: tuple[Event, ...] = ()

    @model_validator(mode="after")
    def _matches_history(self) -> Self:
        stack = self.champion_stack()
        if self.champion != (stack[-1] if stack else None):
            raise ValueError(
                "the champion is not the one that the history ends with. Restore the file from"
                " git, and use `coverslip promote --propose`."
            )
        return self

    def pending(self, moves: list[dict[str, Any]]) -> tuple[Event, ...]:
        """Return the last events, which no move of the alias has carried out."""
        done, count = {(move["model"], move["at"]) for move in moves}, len(self.history)
        while count and (self.history[count - 1].model, self.history[count - 1].at) not in done:
            count -= 1
        return self.history[count:]

    def awaits_merge(self, moves: list[dict[str, Any]]) -> bool:
        """Tell whether the last event is a proposal that a store with a history has not applied."""
        pending = self.pending(moves)
        return bool(moves and pending and pending[-1].proposed)

    def champion_stack(self) -> list[str]:
        """List the champions that have not been rolled back, the present one last."""
        stack: list[str] = []
        for event in self.history:
            if event.action == "promote":
                stack.append(event.model)
            elif stack[-2:-1] == [event.model]:
                stack.pop()
            else:
                raise ValueError(f"the rollback of {event.at} is not to the previous champion")
        return stack

    def after(self, event: Event) -> ChampionFile:
        return ChampionFile(champion=event.model, history=(*self.history, event))

    @classmethod
    def read(cls, path: Path) -> ChampionFile:
        return cls.parse(read_yaml(path), path) if path.exists() else cls()

    def write(self, path: Path) -> None:
        write_text(
            path, _HEADING + yaml.safe_dump(self.to_json(), sort_keys=False, allow_unicode=True)
        )
