"""Cross-validation, and the final fit, for any method."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coverslip.cohort.splits import TEST, Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Part, Predictor
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import atomic, write_json
from coverslip.core.hashing import files_below
from coverslip.core.progress import progress
from coverslip.core.settings import Settings
from coverslip.stats.novelty import fit_novelty
from coverslip.training import membership
from coverslip.training import saved_model as model
from coverslip.training.membership import Membership
from coverslip.training.trainer import LossCurve, Trainer, save_part


def _fewest_tiles(data: Dataset) -> int:
    """Half as many tiles as the smallest hundredth of the training slides have."""
    counts = data.slides.get("tiles", ())
    return max(1, int(np.quantile(counts, 0.01) / 2)) if len(counts) else 1


def _familiar(final: Predictor, train: Dataset, pools: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each of a patient's slides is judged alone too, so the limit must allow for single slides."""
    samples, patients = final.familiar(train)
    several = train.slides[train.slides.duplicated("patient", keep=False)]
    if not pools or several.empty or not samples.size:
        return samples, patients
    alone, slides = final.familiar(train.of(set(several["patient"])).slide_by_slide())
    owners = several.set_index("slide")["patient"][slides].to_numpy()
    return np.concatenate([samples, alone]), np.concatenate([patients, owners])


def _copy_encoder(source: Path, target: Path) -> None:
    for path in files_below(source):
        if path.suffix in (".json", ".safetensors", ".bin", ".pth"):
            (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / path.relative_to(source))


def train_model(
    trainer: Trainer,
    data: Dataset,
    split: Split,
    settings: Mapping[str, Settings],
    folder: Path,
    about: Mapping[str, Any] | None = None,
    encoder_folder: Path | None = None,
    train_only: Sequence[model.Model] = (),
) -> dict[str, dict[str, LossCurve]]:
    """Fit each fold, and write the model.

    A method is handed its fold's training patients and nothing else. `about` goes into the
    manifest, and weights from `encoder_folder` go into the model, as they are on no hub.
    Whoever the `train_only`, which lent parts, were trained on counts as seen. The record of that is
    written beside the model's folder.
    """
    method, curves = trainer.method, {}
    pools = method.unit == "patient" and not method.needs_every_slide
    with atomic(folder) as scratch, progress(None, "Training", unit="epochs") as bar:
        for number, (name, fold) in enumerate(split.folds.items(), start=1):
            if crossing := set(fold.train) & set(fold.held_out + split.sealed):
                raise CoverslipError(
                    f"Fold {name} trains on held-out patients: {format_list(crossing)}."
                )
            bar.set_description_str(f"Training {number} of {len(split.folds)}", refresh=False)
            train = data.of(fold.train)
            fitted = trainer.fit(train, settings[name], lambda *_: bar.update())
            curves[name] = fitted.curves
            for part_name, part in fitted.parts.items():
                save_part(part, model.part_path(scratch, name, part_name))
            if name == TEST:
                final = method.load(fitted.parts, settings[name], data.outcome)
                save_part(
                    Part(fit_novelty(*_familiar(final, train, pools))), scratch / model.NOVELTY
                )
        train = data.of(split.folds[TEST].train)
        seen = Membership.of(data, split, [other.seen for other in train_only])
        seen.write(folder.with_name(membership.FILE))
        manifest = {
            "format": model.FORMAT,
            "method": method.name,
            "outcome": data.outcome.to_json(),
            "recipe": data.recipe.to_json() if data.recipe else None,
            "settings": {name: settings[name].to_json() for name in split.folds},
            "fewest_tiles": _fewest_tiles(train) if pools else 1,
            "data": data.digest(),
            "seed": trainer.seed,
            "seen": seen.hash,
            "bag_origin": data.bag_origin,
        }
        write_json(scratch / model.MANIFEST, manifest | dict(about or {}))
        if encoder_folder is not None:
            _copy_encoder(encoder_folder, scratch / model.ENCODER)
    return curves
