"""The entry point. Commands import what they need when they run, so that help is instant."""

import atexit
import errno
import gc
import io
import logging
import sys

import typer

from coverslip import __version__
from coverslip.cli import analyses, projects, registry, slides
from coverslip.core.errors import CoverslipError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (projects, slides, analyses, registry):
    app.add_typer(commands.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    """From slides and a clinical table to a validated, registered model. For research use."""


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would list what was not collected as leaks
        gc.freeze()


def main() -> None:
    """Run a command. A mistake that the user can fix gets a message and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("coverslip")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    # Loading the libraries makes millions of objects that never die. At its usual pace, the
    # collector walks them all many times over, and again on exit.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(_skip_last_collection)
    try:
        app()
    except CoverslipError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(
                "Error: the disk is full. Free some space and run again; finished work is kept."
            )
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
