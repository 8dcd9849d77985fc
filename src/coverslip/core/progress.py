"""Progress on standard error. It is off until the command turns it on."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("coverslip")
_LINE_EVERY_S = 30


class _LogLineProgress(tqdm):
    """A progress bar that prints whole lines, since a log file cannot be redrawn."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            total = f" of {self.total}" if self.total else ""
            self.fp.write(f"  {self.desc}: {self.n}{total}{self.unit}\n")


def progress(
    items: Iterable[Any] | None, what: str, total: int | None = None, unit: str = ""
) -> Any:
    """Wrap `items` in a bar. Outside a terminal, long work prints a line now and then."""
    terminal = sys.stderr.isatty()
    return (tqdm if terminal else _LogLineProgress)(
        items,
        desc=what,
        total=total,
        unit=f" {unit}",
        leave=False,
        delay=0.5 if terminal else _LINE_EVERY_S,
        mininterval=0.2 if terminal else _LINE_EVERY_S,
        maxinterval=2 * _LINE_EVERY_S,
        disable=not log.isEnabledFor(logging.INFO),
    )
