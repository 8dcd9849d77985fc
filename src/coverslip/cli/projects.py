"""Commands that make and check projects."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from coverslip.cli.options import Study
from coverslip.core.errors import CoverslipError, bulleted, suggest

app = typer.Typer()


@app.command()
def init(
    folder: Path,
    demo: Annotated[bool, typer.Option("--demo", help="Add the simulated studies.")] = False,
) -> None:
    """Make a project: git, DVC, params.yaml, pipelines/, registry/ and .github/."""
    from coverslip.pipeline.commands.init import init

    init(folder.absolute(), demo)
    first = "" if demo else "draft a study with `coverslip new`, list it in params.yaml, and "
    typer.echo(f"Made {folder.resolve()}. In it, {first}run `dvc repro`.")


@app.command()
def new(
    study: Annotated[str, typer.Argument(help="Its name.", show_default=False)],
    table: Annotated[Path, typer.Option(help="The clinical table.", show_default=False)],
    slides: Annotated[
        list[Path],
        typer.Option(
            "--slides",
            "--features",
            help="A folder of slides, each folder of bags, or both.",
            show_default=False,
        ),
    ],
    patient: Annotated[str | None, typer.Option(help="The column of patient ids.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook; default: the first.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text file; default: UTF-8.")] = None,
) -> None:
    """Draft pipelines/STUDY.yaml from a table and a folder."""
    from coverslip.pipeline.commands.new_study import draft
    from coverslip.pipeline.project import Project

    typer.echo(draft(Project.find(), study, table, slides, patient, sheet, encoding))
    typer.echo(f"Choose the outcome in pipelines/{study}.yaml, then run `coverslip check {study}`.")


@app.command()
def check(study: Study) -> None:
    """List every problem of a study's cohort. Exits 0 if it can run."""
    from coverslip.pipeline.commands.check import check
    from coverslip.pipeline.project import Project

    found = check(study)
    typer.echo(f"Report: {found.report}")
    if not found.passed:
        raise CoverslipError(bulleted(f"The cohort of {study} cannot run:", found.problems))
    if study not in Project.find().studies:
        typer.echo(f"To run it, add {study} to `studies` in params.yaml.")


@app.command()
def simulate(
    folder: Path,
    cohort: Annotated[str, typer.Option(help="The demo study that it is for.")] = "demo",
    patients: Annotated[int | None, typer.Option(min=1)] = None,
    seed: Annotated[int, typer.Option(min=0)] = 1,
) -> None:
    """Write a demo study's simulated slides and table, unless they are there."""
    from coverslip.demo import simulate

    simulate(folder, cohort, patients, seed)
    typer.echo(f"Simulated data: {folder / 'clinical.csv'} and {folder / 'slides'}")


@app.command(hidden=True)
def stage(name: str, study: Annotated[str, typer.Argument()] = "") -> None:
    """Run one stage of dvc.yaml."""
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.stages import STAGES
    from coverslip.pipeline.stages.plan import plan

    project = Project.find()
    if name == "plan":
        plan(project)
    elif name in STAGES:
        import_module(f"coverslip.pipeline.stages.{name}").run(project, project.study(study))
    else:
        raise CoverslipError(f"There is no stage '{name}'. {suggest(name, STAGES)}")


@app.command()
def doctor() -> None:
    """Check the GPU, cluster, shared storage, versions, MLflow and DVC remote.

    Exits 1 on a fault.
    """
    from coverslip.pipeline.commands.doctor import diagnose
    from coverslip.pipeline.project import Project

    faults = 0
    for each in diagnose(Project.find()):
        typer.echo(
            f"{'FAULT' if each.fix else 'ok':6}{each.subject}: {each.found}. {each.fix}".rstrip()
        )
        faults += bool(each.fix)
    raise typer.Exit(1 if faults else 0)
