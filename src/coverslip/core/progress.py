"""Progress bars on standard error. They are off until the command turns them on."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("coverslip")


def progress(
    items: Iterable[Any] | None, what: str, total: int | None = None, unit: str = ""
) -> Any:
    """Wrap `items` in a bar. Outside a terminal it prints rarely, and only for long work."""
    terminal = sys.stderr.isatty()
    return tqdm(
        items,
        desc=what,
        total=total,
        unit=f" {unit}",
        leave=False,
        delay=0.5 if terminal else 10,
        mininterval=0.2 if terminal else 10,
        disable=not log.isEnabledFor(logging.INFO),
    )
