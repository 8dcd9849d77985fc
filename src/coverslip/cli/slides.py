"""Commands that read slides."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer

from coverslip.cli import options
from coverslip.core.errors import CoverslipError, bulleted, by_cause, first_of

app = typer.Typer()


def _echo_lines(lines: list[str]) -> None:
    for line in first_of(lines):
        typer.echo(f"  {line}")


def _report_statuses(table: Any, why: str, allowed: int) -> None:
    """Count the statuses, name the slides without a result, and fail if too many failed."""
    counts, unit = table["status"].value_counts().items(), table.columns[0]
    counted = ", ".join(f"{count} {status}".replace("_", " ") for status, count in counts)
    typer.echo(f"{unit.capitalize()}s: {counted}.")
    failed = table.loc[table["status"] == "failed", [unit, why]].to_numpy()
    lines = by_cause(text if text.startswith(name) else f"{name}: {text}" for name, text in failed)
    if len(failed) > allowed:
        raise CoverslipError(bulleted(f"{len(failed)} of {len(table)} {unit}s failed:", lines))
    _echo_lines(lines)


def _echo_notes(table: Any) -> None:
    rows = table[table["status"] != "failed"].itertuples()
    said = (
        (row.slide, [row.status.replace("_", " ") * (row.status != "ok"), row.flag, row.message])
        for row in rows
    )
    _echo_lines(by_cause(f"{s}: {'; '.join(filter(None, each))}" for s, each in said if any(each)))


def _echo_scores(model: Any, table: Any) -> None:
    lines = []
    for _, row in table[table["status"] != "failed"].iterrows():
        result = model.task.format_prediction(row) if row["status"] == "scored" else row["status"]
        said = [result, row["flag"], row["reason"]]
        lines.append(f"{row.iloc[0]}: {'; '.join(filter(None, said))}")
    _echo_lines(lines)
    if flagged := ((table["status"] == "scored") & (table["flag"] != "")).sum():
        typer.echo(f"Scores with a flag, to be checked on the slide: {flagged}.")
    if "refer" in list(table.get("decision", ())):
        why = "the probability is short of what a call needed in validation"
        typer.echo(f"`refer`: {'not ruled out, so to be tested' if 'threshold' in table else why}.")


@app.command()
def embed(
    slides: options.Slides,
    out: options.Out,
    encoder: Annotated[
        str, typer.Option(help="A preset, a timm or Hugging Face name, a folder, or a YAML file.")
    ] = "resnet50-trunc",
    mpp: Annotated[float, typer.Option(help="Microns per pixel of a tile.")] = 0.5,
    tile_px: int = 256,
    precision: Annotated[str | None, typer.Option(help="fp32, the default, or int8.")] = None,
    overlap: Annotated[float, typer.Option(help="Fraction of a tile's side.")] = 0.0,
    icc: Annotated[
        bool, typer.Option("--icc", help="Convert to sRGB by the slide's profile.")
    ] = False,
    stain: Annotated[
        str, typer.Option(help="vahadane, macenko, reinhard or haematoxylin.")
    ] = "none",
    weights: Annotated[str | None, typer.Option(help="A folder with a preset's weights.")] = None,
    input_px: Annotated[int | None, typer.Option(help="Default: the encoder's own size.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="Keep pen, fold, blur, bubble, coverslip_edge or control as tissue."),
    ] = None,
    max_lost: Annotated[
        float, typer.Option(help="Decline a slide that loses more of its tissue than this.")
    ] = 0.5,
    slide_mpp: options.SlideMpp = None,
    tissue: options.Tissue = None,
    allow_failures: options.AllowFailures = 0,
) -> None:
    """Write each slide's tile features to OUT/<slide id>.h5. Needs no project."""
    from coverslip.core.settings import merged, read_yaml
    from coverslip.features.recipe import EncoderSettings
    from coverslip.slides.settings import Tiling

    tiles = {"mpp": mpp, "tile_px": tile_px, "overlap": overlap, "icc": icc, "stain": stain}
    tiling = Tiling.parse(tiles | {"keep": keep or (), "max_lost": max_lost}, "The command")
    given = {"weights": weights, "precision": precision, "input_px": input_px}
    in_file = encoder.endswith((".yaml", ".yml"))
    chosen = merged(read_yaml(Path(encoder)) if in_file else {"name": encoder}, given)
    settings, stated = EncoderSettings.parse(chosen, "The command"), options.pixel_sizes(slide_mpp)
    from coverslip.features.folder import embed
    from coverslip.mlops.cluster.executor import slide_executor

    with slide_executor() as executor:
        table = embed(slides, out, settings, tiling, stated, executor=executor, tissue=tissue)
    typer.echo(f"{table['tiles'].sum()} tiles are in {out}. Look at {out / 'masks.html'}")
    _echo_notes(table)
    _report_statuses(table, "message", allow_failures)


@app.command()
def tissue(slides: options.Slides, out: options.Out, slide_mpp: options.SlideMpp = None) -> None:
    """Write each slide's tissue to OUT/<slide id>.geojson, to correct in QuPath."""
    from coverslip.features.folder import outline_tissue

    table = outline_tissue(slides, out, options.pixel_sizes(slide_mpp))
    typer.echo(f"The outlines are in {out}")
    _echo_notes(table)
    _report_statuses(table, "message", 0)


@app.command()
def export(
    source: Annotated[str, typer.Argument(help="A folder from `coverslip embed`, or a study.")],
    to: Annotated[str, typer.Option(help="clam, trident or stamp.", show_default=False)],
    out: options.Out,
) -> None:
    """Write bags in another tool's layout."""
    from coverslip.features.export import export
    from coverslip.pipeline.data.loading import bags_of

    typer.echo(f"{export(bags_of(source), to, out)} bags are in {out}")


@app.command()
def predict(
    study: options.Study,
    out: options.Out,
    slides: Annotated[list[Path] | None, typer.Argument(help="Slides, bags or folders.")] = None,
    version: options.Live = "champion",
    table: Annotated[
        Path | None,
        typer.Option(help="Each slide's patient, and any omics or clinical columns; or YAML."),
    ] = None,
    corrections: Annotated[
        Path | None, typer.Option(help="A folder of <slide>.geojson, corrected in QuPath.")
    ] = None,
    slide_mpp: options.SlideMpp = None,
    patient_from_slide: Annotated[
        str | None, typer.Option(help="A pattern whose (group) is the patient; adds patients.csv.")
    ] = None,
    allow_unfamiliar: Annotated[
        bool, typer.Option("--allow-unfamiliar", help="Score out-of-distribution slides too.")
    ] = False,
    tissue: options.Tissue = None,
    tile_size: Annotated[
        int | None, typer.Option(min=1, help="A tile's level-0 pixels, for bags that lack it.")
    ] = None,
    slide_folder: Annotated[
        Path | None, typer.Option("--slides", help="The bags' slides, to draw heatmaps over.")
    ] = None,
    allow_failures: options.AllowFailures = 0,
) -> None:
    """Score slides or bags: OUT/predictions.csv, heatmaps and QuPath GeoJSON."""
    from coverslip.mlops.cluster.executor import slide_executor
    from coverslip.pipeline.registry import load_model

    stated, model = options.pixel_sizes(slide_mpp), load_model(study, version)
    with slide_executor() as executor:
        found = model.predict(
            slides or [],
            out,
            table=table,
            patient_from_slide=patient_from_slide,
            slide_mpp=stated,
            allow_unfamiliar=allow_unfamiliar,
            corrections=corrections,
            tissue=tissue,
            tile_size=tile_size,
            slide_folder=slide_folder,
            executor=executor,
        )
    simulated = " (trained on simulated data)" if model.manifest.simulated else ""
    typer.echo(f"{model.name}{simulated} wrote {out / 'predictions.csv'}")
    tables = [each for each in (found.slides, found.patients) if len(each)]
    _echo_scores(model, tables[-1])  # a patient's result is the one to read, where there is one
    if len(tables) > 1 and (found.patients["status"] != "failed").any():
        pattern = patient_from_slide or model.manifest.patient_from_slide
        how = "" if table else f", by the pattern {pattern} in their names,"
        typer.echo(f"Each patient's slides are pooled{how} in {out / 'patients.csv'}")
    elif model.outcome.sums_over_slides and found.patients.empty:
        typer.echo("Only a patient has a stage. Name each slide's, by --table or a pattern.")
    errors = []
    for each in tables:
        try:
            _report_statuses(each, "reason", allow_failures)
        except CoverslipError as error:
            errors.append(str(error))
    if errors:
        raise CoverslipError("\n".join(errors))


@app.command()
def explain(
    study: options.Study,
    slide: Path,
    region: Annotated[
        tuple[int, int, int, int], typer.Option(help="X Y WIDTH HEIGHT, in pixels as in QuPath.")
    ],
    out: options.Out,
    version: options.Live = "champion",
    slide_mpp: options.SlideMpp = None,
) -> None:
    """Draw a region of a slide beside its LRP and SmoothGrad heatmaps."""
    from coverslip.inference.explain_region import explain_region
    from coverslip.pipeline.registry import load_model

    model = load_model(study, version)
    path = explain_region(model, slide, region, out, options.pixel_sizes(slide_mpp))
    typer.echo(
        f"Red speaks for {model.outcome.classes[-1]}, and blue for"
        f" {model.outcome.classes[0]}: {path}"
    )


@app.command()
def evaluate(
    study: options.Study,
    cohort: Annotated[Path, typer.Argument(help="A YAML file with `cohort`, and maybe `outcome`.")],
    out: options.Out,
    version: options.Live = "champion",
) -> None:
    """Validate a frozen model on another hospital's cohort."""
    from coverslip.pipeline.commands.external_validation import evaluate
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.registry import load_model
    from coverslip.reports.pages import headline

    model = load_model(study, version)
    summary = evaluate(Project.find(), study, model, cohort, out)
    typer.echo(f"{model.name}: {headline(summary)} The report is {out / 'report.html'}")


@app.command()
def serve(
    study: options.Study,
    slides: Annotated[Path, typer.Option(help="The only folder that requests may read from.")],
    port: options.Port = 5001,
    version: options.Live = "champion",
) -> None:
    """Score slides over HTTP, on loopback, by MLflow's scoring protocol."""
    from coverslip.mlops.serving import serve
    from coverslip.pipeline.registry import following_champion, load_model

    fixed = cache(partial(load_model, study, version))
    serve(following_champion(study) if version == "champion" else fixed, slides, port)
