"""A trained model, as a notebook uses it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from coverslip.core.errors import CoverslipError
from coverslip.core.files import user_path
from coverslip.core.progress import log
from coverslip.core.threads import Executor, serial_map
from coverslip.inference.batch import SlideBatch, SlidePaths
from coverslip.inference.predictions import Predictions
from coverslip.inference.scored_folder import score_into
from coverslip.training.saved_model import SavedModel


class Model(SavedModel):
    """A trained model, with all that leads from a raw slide to a score. `load_model` gives one.

    Attributes:
        name: Its registered version, such as `er/3`.
        outcome: What it predicts, as its study's `outcome` section says.
        recipe: How it cuts and encodes a slide.
    """

    def predict(
        self,
        slides: SlidePaths = (),
        out: Path | str | None = None,
        *,
        table: pd.DataFrame | Path | str | None = None,
        patient_from_slide: str | None = None,
        slide_mpp: float | Mapping[str, float] | None = None,
        allow_unfamiliar: bool = False,
        corrections: Path | str | None = None,
        tissue: Path | str | None = None,
        tile_size: int | None = None,
        slide_folder: Path | str | None = None,
        executor: Executor = serial_map,
    ) -> Predictions:
        """Score slides or bags, and their patients. One that fails does not stop the others.

        Args:
            slides: Files, or folders of them. A model that reads omics may have none.
            out: A folder for the tables, heatmaps and GeoJSON. Without it, nothing is written.
            table: A file or DataFrame with each slide's patient, and any omics or clinical columns.
            patient_from_slide: A pattern whose (group) is the patient; by default, the study's.
            slide_mpp: Microns per pixel, for slides whose header has none, or by slide id.
            allow_unfamiliar: Score out-of-distribution input too.
            corrections: A folder of `<slide>.geojson`, corrected in QuPath.
            tissue: A folder of `<slide>.geojson` that replace the tissue masks.
            tile_size: A tile's side in level-0 pixels, for bags that do not record it.
            slide_folder: The slides that the bags were made from, to draw their heatmaps over.
            executor: Spreads the slides over workers.

        Example:
            >>> found = load_model("er").predict("new-slides", table="new.csv")  # doctest: +SKIP
            >>> found.patients[["patient", "score", "decision"]]  # doctest: +SKIP
        """
        folder = None if out is None else user_path(out, "`out`")
        for name, given in {"outlines": tissue, "corrections": corrections}.items():
            if folder and given and user_path(given).resolve() == folder.resolve():
                raise CoverslipError(f"Scoring would overwrite the {name} in {out}. Move them out.")
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(
                table, pd.DataFrame
            ):  # read as a file is, so that it gets the same checks
                table.to_csv(path := Path(scratch, "table.csv"), index=any(table.index.names))
                table = path
            batch = SlideBatch.read(
                self,
                slides,
                slide_mpp,
                patient_from_slide,
                allow_unfamiliar,
                table,
                corrections,
                tissue,
                tile_size,
                slide_folder,
            )
            return (
                score_into(batch, folder, executor)
                if folder
                else batch.score(Path(scratch), executor)[0]
            )

    def embed(
        self, slides: SlidePaths, *, slide_mpp: float | Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """Give one vector for each slide: the mean of the features that the model gives its tiles.

        Args:
            slides: Files, or folders of them.
            slide_mpp: Microns per pixel, for slides whose header has none, or by slide id.

        Returns:
            A row for each slide, indexed by its id. One with no vector is NaN, with a warning.

        Example:
            >>> load_model("er").embed("new-slides").shape  # doctest: +SKIP
            (12, 1024)
        """
        found = self.predict(slides, slide_mpp=slide_mpp, allow_unfamiliar=True)
        reasons = found.slides.set_index("slide")["reason"]
        for slide, reason in reasons.drop(found.embeddings.index).items():
            log.warning("%s has no embedding: %s", slide, reason or "too little was found on it")
        return found.embeddings.reindex(reasons.index)

    def __repr__(self) -> str:
        about = [self.method.name, f"reads {' and '.join(sorted(self.reads))}"]
        if classes := getattr(self.outcome, "classes", ()):
            about.append(f"classes {', '.join(classes)}")
        if self.recipe:
            about.append(
                f"tiles of {self.recipe.tiling.tile_px} px at {self.recipe.tiling.mpp:g} µm"
            )
        if self.manifest.simulated:
            about.append("simulated data")
        return f"<Model {self.name or self.folder} ({self.hash[:12]}): {'; '.join(about)}>"


def predict(
    model: Model,
    slides: SlidePaths,
    out: Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
    patient_from_slide: str | None = None,
    allow_unfamiliar: bool = False,
    table: Path | str | None = None,
    corrections: Path | str | None = None,
    executor: Executor = serial_map,
    tissue: Path | str | None = None,
    tile_size: int | None = None,
    slide_folder: Path | str | None = None,
) -> pd.DataFrame:
    """Score slides into the folder `out`, as `coverslip predict` does.

    Args:
        model: From `load_model`.
        slides: Files, or folders of them. The other arguments are those of `Model.predict`.

    Returns:
        This batch's rows of `predictions.csv`: one for each slide or, with no slides, each patient.

    Example:
        >>> predict(load_model("er"), "new-slides", "scored")  # doctest: +SKIP
    """
    if not isinstance(model, Model):
        raise CoverslipError(f"{model!r} is not a model. Load one with `load_model`.")
    found = model.predict(
        slides,
        out,
        table=table,
        patient_from_slide=patient_from_slide,
        slide_mpp=slide_mpp,
        allow_unfamiliar=allow_unfamiliar,
        corrections=corrections,
        tissue=tissue,
        tile_size=tile_size,
        slide_folder=slide_folder,
        executor=executor,
    )
    return found.slides if len(found.slides) else found.patients
