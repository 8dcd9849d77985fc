"""Commands that gate, promote and list registered models."""

import json
import uuid
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from coverslip.cli import options
from coverslip.core.errors import CoverslipError
from coverslip.core.files import write_new, write_text

app = typer.Typer()
_VERDICT_MARK = "\n<!-- Written by `coverslip review`. -->\n"

Reason = Annotated[str, typer.Option(help="Why; it is kept in the history.")]
Propose = Annotated[
    bool, typer.Option("--propose", help="Change only registry/, for a pull request to carry.")
]


def _open_registry(study: str) -> Any:
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.registry import open_study_registry

    return open_study_registry(Project.find(), study)


def _echo_change(study: str, version: object, propose: bool) -> None:
    if propose:
        typer.echo(f"{version} is proposed. Commit registry/{study}, and open a pull request.")
    else:
        typer.echo(f"{version} is the champion. Commit registry/{study} to record it.")


@app.command()
def gate(
    study: options.Study,
    version: options.Candidate = None,
    form: Annotated[Literal["table", "markdown", "json"], typer.Option("--format")] = "table",
) -> None:
    """Rescore a version and run the gate's checks. Exits 1 if it is refused."""
    from coverslip.pipeline.commands.promote import gate

    verdict = gate(study, version)
    typer.echo(
        json.dumps(verdict.to_json(), indent=1) if form == "json" else getattr(verdict, form)()
    )
    raise typer.Exit(0 if verdict.passed else 1)


@app.command()
def promote(
    study: options.Study,
    version: options.Candidate = None,
    reason: Reason = "passed the gate",
    propose: Propose = False,
    sync: Annotated[bool, typer.Option("--sync", help="Make MLflow's alias follow git.")] = False,
    force: Annotated[bool, typer.Option("--force", help="With --sync: trust git's file.")] = False,
) -> None:
    """Gate a version, and make it the champion if it passes."""
    if (sync and (version or propose)) or (force and not sync):
        raise CoverslipError("--sync takes no version and no --propose; --force goes with --sync.")
    from coverslip.pipeline.commands.promote import promote
    from coverslip.pipeline.promotion import gating

    if sync:
        with _open_registry(study) as models:
            named = models.champions.sync(partial(gating.judge, models), force)
        typer.echo(f"Git and MLflow both name {named or 'no champion'}.")
    elif verdict := promote(study, version, reason, propose):
        typer.echo(verdict.table())
        _echo_change(study, verdict.candidate, propose)
    else:
        with _open_registry(study) as models:
            typer.echo(f"{models.candidate(version)} is already the champion.")


@app.command()
def rollback(
    study: options.Study, reason: Reason = "rolled back", propose: Propose = False
) -> None:
    """Restore the previous champion."""
    from coverslip.pipeline.commands.promote import rollback

    _echo_change(study, rollback(study, reason, propose), propose)


@app.command()
def sign(
    study: options.Study,
    reason: Annotated[str, typer.Option(help="Why you accept it.")],
    version: options.Candidate = None,
) -> None:
    """Sign a version off, under your git user name, as successor to the present champion."""
    from coverslip.mlops.gate.signoffs import sign

    with _open_registry(study) as models:
        candidate = models.candidate(version)
        if not models.policy.accepts(models.champions.user):
            raise CoverslipError(
                f"Git's user.name is {models.champions.user}, and the policy's reviewers are"
                f" {', '.join(models.policy.reviewers)}. Ask one of them to sign."
            )
        champion = models.current_champion(candidate)
        sign(models.registry, candidate, champion, models.champions.user, reason)
        write_text(models.project.signed(study), uuid.uuid4().hex)
        typer.echo(f"{models.champions.user} signed {candidate}.")


@app.command()
def review(
    base: Annotated[str, typer.Option(help="The commit whose champions and policies count.")],
    apply: Annotated[
        bool, typer.Option(help="Move the alias of each champion that passes.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the Markdown here.")] = None,
) -> None:
    """For CI: gate every champion that has changed since BASE. Exits 1 if one is refused."""
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.promotion.ci_review import review

    if out and out.is_file() and not out.read_bytes().endswith(_VERDICT_MARK.encode()):
        raise CoverslipError(f"{out} is not an earlier verdict, and is kept. Name another file.")
    reviews = review(Project.find(), base, apply)
    text = "\n".join(each.markdown for each in reviews) or "No champion changes.\n"
    if out:
        write_text(out, text + _VERDICT_MARK)
    typer.echo(text)
    raise typer.Exit(0 if all(each.passed for each in reviews) else 1)


@app.command()
def models(
    study: Annotated[str | None, typer.Argument(help="Default: every study.")] = None,
    compare: Annotated[tuple[str, str] | None, typer.Option(help="Two versions of STUDY.")] = None,
) -> None:
    """List versions and the champion's history, or compare two versions."""
    from coverslip.pipeline.commands.versions import comparison_table, versions_table
    from coverslip.pipeline.project import Project

    if compare and not study:
        raise CoverslipError("Name the study, as in `coverslip models er --compare 1 2`.")
    for name in [study] if study else Project.find().studies:
        with _open_registry(name) as found:
            pair = [found.candidate(reference) for reference in compare or ()]
            typer.echo((comparison_table(found, *pair) if pair else versions_table(found)) + "\n")


@app.command()
def card(study: options.Study, version: options.Candidate = None) -> None:
    """Print a version's model card, in Markdown."""
    from coverslip.mlops.promotion.cards import card

    with _open_registry(study) as models:
        typer.echo(card(models.registry, models.audit, models.candidate(version)))


@app.command()
def lineage(
    model: Annotated[
        str, typer.Argument(help="STUDY/VERSION or a model hash, as in predictions.csv.")
    ],
    study_file: Annotated[
        Path | None, typer.Option(help="Write the study that retrains it.")
    ] = None,
) -> None:
    """Print a model's commit, data hashes, split and settings."""
    import yaml

    from coverslip.pipeline.project import Project
    from coverslip.pipeline.registry import find_lineage

    found = find_lineage(Project.find(), model)
    if study_file:
        write_new(study_file, yaml.safe_dump(found["study"], sort_keys=False, allow_unicode=True))
    shown = {key: value for key, value in found.items() if key not in ("checks", "flow", "format")}
    typer.echo(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True))


@app.command()
def ui(port: options.Port = 5000) -> None:
    """Open the MLflow UI for this project."""
    from coverslip.mlops.ui import run_ui
    from coverslip.pipeline.project import Project

    location = Project.find().location
    if location.uri.startswith("http"):
        typer.echo(f"This project uses the MLflow server at {location}")
    else:
        run_ui(location, port)
