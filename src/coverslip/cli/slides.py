"""Commands that read slides."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coverslip.cli import options
from coverslip.core.errors import CoverslipError, bulleted

app = typer.Typer()
_ROWS_SHOWN = 20


def _report(table: Any, why: str, allowed: int) -> None:
    """Count the statuses, name the slides without a result, and fail if too many failed."""
    counts = table["status"].value_counts().items()
    typer.echo(", ".join(f"{count} {status}".replace("_", " ") for status, count in counts) + ".")
    failed = table[table["status"] == "failed"]
    lines = [
        text if text.startswith(name) else f"{name}: {text}"
        for name, text in failed[["slide", why]].to_numpy()
    ]
    if len(failed) > allowed:
        raise CoverslipError(bulleted(f"{len(failed)} of {len(table)} slides failed:", lines))
    for line in lines:
        typer.echo(f"  {line}")


@app.command()
def embed(
    slides: options.Slides,
    out: options.Out,
    encoder: Annotated[
        str, typer.Option(help="A preset, a timm or Hugging Face name, or a folder.")
    ] = "resnet50-trunc",
    mpp: Annotated[float, typer.Option(help="Microns per pixel of a tile.")] = 0.5,
    tile_px: int = 256,
    precision: Annotated[str, typer.Option(help="fp32 or int8.")] = "fp32",
    overlap: Annotated[float, typer.Option(help="Share of a tile's side.")] = 0.0,
    icc: Annotated[
        bool, typer.Option("--icc", help="Convert to sRGB by the slide's profile.")
    ] = False,
    weights: Annotated[str | None, typer.Option(help="A folder with a preset's weights.")] = None,
    input_px: Annotated[int | None, typer.Option(help="Default: the encoder's own size.")] = None,
    slide_mpp: options.SlideMpp = None,
    allow_failures: options.AllowFailures = 0,
) -> None:
    """Write each slide's tile features to OUT/<slide id>.h5. Needs no project."""
    from coverslip.features.recipe import EncoderSettings
    from coverslip.slides.settings import Tiling

    tiling = Tiling.parse(
        {"mpp": mpp, "tile_px": tile_px, "overlap": overlap, "icc": icc}, "The command"
    )
    chosen = {"name": encoder, "weights": weights, "precision": precision, "input_px": input_px}
    settings, stated = EncoderSettings.parse(chosen, "The command"), options.pixel_sizes(slide_mpp)
    from coverslip.features.folder import embed

    table = embed(slides, out, settings, tiling, stated)
    typer.echo(f"{table['tiles'].sum()} tiles are in {out}. Look at {out / 'masks.html'}")
    for row in (
        table[(table["status"] != "failed") & (table["message"] != "")]
        .head(_ROWS_SHOWN)
        .itertuples()
    ):
        typer.echo(f"  {row.slide}: {'no tissue; ' * (row.status != 'ok')}{row.message}")
    _report(table, "message", allow_failures)


@app.command()
def predict(
    study: options.Study,
    slides: options.Slides,
    out: options.Out,
    version: options.Live = "champion",
    slide_mpp: options.SlideMpp = None,
    patient_from_slide: Annotated[
        str | None, typer.Option(help="A pattern whose (group) is the patient; adds patients.csv.")
    ] = None,
    allow_unfamiliar: Annotated[
        bool, typer.Option("--allow-unfamiliar", help="Score slides unlike the training data too.")
    ] = False,
    allow_failures: options.AllowFailures = 0,
) -> None:
    """Score slides or bags: OUT/predictions.csv, heatmaps and QuPath GeoJSON."""
    from coverslip.methods.scoring import predict
    from coverslip.pipeline.models import load_model

    stated, model = options.pixel_sizes(slide_mpp), load_model(study, version)
    table = predict(model, slides, out, stated, patient_from_slide, allow_unfamiliar)
    simulated = " (trained on simulated data)" * bool(model.manifest.get("simulated"))
    typer.echo(f"{model.name}{simulated} wrote {out / 'predictions.csv'}")
    for row in table[table["status"] != "failed"].head(_ROWS_SHOWN).itertuples():
        result = f"{row.score:.3f}" if row.status == "scored" else row.status
        result += f" ({row.predicted})" if row.status == "scored" and "predicted" in table else ""
        typer.echo(f"  {row.slide}: {'; '.join(filter(None, [result, row.reason]))}")
    _report(table, "reason", allow_failures)


@app.command()
def evaluate(
    study: options.Study,
    cohort: Annotated[Path, typer.Argument(help="A YAML file with `cohort`, and maybe `outcome`.")],
    out: options.Out,
    version: options.Live = "champion",
) -> None:
    """Validate a frozen model on another hospital's cohort."""
    from coverslip.pipeline.external import evaluate
    from coverslip.pipeline.models import load_model
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.results import headline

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
    from coverslip.pipeline.models import load_model

    serve(load_model(study, version), slides, port)
