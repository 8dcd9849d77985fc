"""Commands that analyse results and tables."""

from pathlib import Path
from typing import Annotated

import typer

from coverslip.cli import options

app = typer.Typer()


@app.command()
def results() -> None:
    """Show each study's last result and verdict, and where its report is."""
    from coverslip.pipeline.commands.overview import overview
    from coverslip.pipeline.project import Project

    typer.echo(overview(Project.find()))


@app.command()
def compare(
    studies: Annotated[list[str], typer.Argument(help="Studies that have run.")], out: options.Out
) -> None:
    """Compare several studies' results in a table and a figure."""
    from tabulate import tabulate

    from coverslip.pipeline.commands.compare import compare
    from coverslip.pipeline.project import Project

    table = compare(Project.find(), studies, out)
    typer.echo(tabulate(table, "keys", showindex=False, disable_numparse=True))
    typer.echo(f"The report is {out / 'report.html'}")


@app.command()
def prognosis(
    file: Annotated[Path, typer.Argument(help="YAML with cohort, outcome, marker and stage.")],
    out: options.Out,
) -> None:
    """Relate a marker in a table to survival: Kaplan-Meier curves, Cox models and C-indices."""
    from tabulate import tabulate

    from coverslip.pipeline.commands.prognosis import prognosis

    for title, table in prognosis(file, out).items():
        if "patient" not in table:
            shown = table.astype(object).where(table.notna(), None)
            typer.echo(f"{title}\n{tabulate(shown, 'keys', floatfmt='.3g', showindex=False)}\n")
    typer.echo(f"The report is {out / 'report.html'}")
