"""Cross-validation, and the final model, for any method."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from coverslip.cohort.splits import TEST, Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import Part
from coverslip.contract.slide_input import subsample
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import atomic, write_json
from coverslip.core.hashing import files_below
from coverslip.core.progress import progress
from coverslip.core.settings import Settings
from coverslip.features.presets import WEIGHTS_SUFFIXES
from coverslip.stats.novelty import fit_novelty
from coverslip.training import manifest, membership
from coverslip.training.manifest import StudyRecord
from coverslip.training.membership import Membership
from coverslip.training.saved_model import ENCODER, NOVELTY, TILE_NOVELTY, SavedModel, part_path
from coverslip.training.trainer import LossCurve, Trainer, save_part

_REFERENCE_TILES, _REFERENCE_PATIENTS = 2000, 200


def _tile_sample(train: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Draw the features of some tiles, as many of each patient, and give each one's patient."""
    rng, everyone = np.random.default_rng(0), sorted({slide.patient for slide in train.slides})
    patients = [everyone[k] for k in subsample(len(everyone), _REFERENCE_PATIENTS)]
    tiles = [train.sample(patient, _REFERENCE_TILES // len(patients), rng) for patient in patients]
    return np.concatenate(tiles), np.repeat(patients, [len(own) for own in tiles])


def _fewest_tiles(trainer: Trainer, train: Dataset) -> int:
    """Set a patient's minimum tiles: half the slides' 1st percentile, where tiles are pooled."""
    if trainer.method.unit != "patient" or train.outcome.sums_over_slides or not train.slides:
        return 1
    return max(1, int(np.quantile([slide.job.tiles for slide in train.slides], 0.01) / 2))


def _copy_encoder(source: Path, target: Path) -> None:
    for path in files_below(source):
        if path.suffix in (".json", *WEIGHTS_SUFFIXES):
            (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / path.relative_to(source))


def train_model(
    trainer: Trainer,
    data: Dataset,
    split: Split,
    settings: Mapping[str, Settings],
    folder: Path,
    study: StudyRecord | None = None,
    encoder_folder: Path | None = None,
    reused: Sequence[SavedModel] = (),
) -> dict[str, dict[str, LossCurve]]:
    """Train each fold on its training patients alone, and save the model.

    Args:
        trainer: Fits the method's parts.
        data: The whole cohort.
        split: Its folds.
        settings: The `model` section of each fold.
        folder: Where the model goes. The record of its training patients goes beside it.
        study: What the manifest keeps of the study.
        encoder_folder: Weights that are on no hub, and so go into the model.
        reused: Models that supplied parts. Their training patients count as this one's.

    Returns:
        The losses, by fold and part.
    """
    curves = {}
    with atomic(folder) as scratch, progress(None, "Training", unit="epochs") as bar:
        for number, (name, fold) in enumerate(split.folds.items(), start=1):
            if crossing := set(fold.train) & set(fold.held_out + split.test_set):
                raise CoverslipError(
                    f"Fold {name} trains on held-out patients: {format_list(crossing)}."
                )
            bar.set_description_str(f"Training {number} of {len(split.folds)}", refresh=False)
            train = data.of(fold.train)
            fitted = trainer.fit(train, settings[name], lambda *_: bar.update())
            curves[name] = fitted.curves
            for part_name, part in fitted.parts.items():
                save_part(part, part_path(scratch, name, part_name))
            if name == TEST:
                final = trainer.method.load_predictor(fitted.parts, settings[name], data.outcome)
                save_part(Part(fit_novelty(*final.reference_embeddings(train))), scratch / NOVELTY)
                if "bags" in train.reads:
                    save_part(Part(fit_novelty(*_tile_sample(train))), scratch / TILE_NOVELTY)
        seen = Membership.of(data, split, [other.seen for other in reused])
        seen.write(folder.with_name(membership.FILE))
        record = manifest.Manifest(
            **dict(study or {}),
            method=trainer.method.name,
            outcome=data.outcome.to_json(),
            recipe=data.recipe,
            settings={name: settings[name].to_json() for name in split.folds},
            fewest_tiles=_fewest_tiles(trainer, data.of(split.folds[TEST].train)),
            data=data.digest(),
            seed=trainer.seed,
            seen=seen.hash,
            bag_origin=dict(data.bag_origin),
        )
        write_json(scratch / manifest.FILE, record.to_json())
        if encoder_folder is not None:
            _copy_encoder(encoder_folder, scratch / ENCODER)
    return curves
