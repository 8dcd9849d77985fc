"""Training the bag model, and calibrating it on its out-of-fold outputs."""

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.bag_model.fit import fit_bag_model
from coverslip.methods.bag_model.targets import Target
from coverslip.methods.shared.referral import calibration_info
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.tasks.classification.columns import class_indices


def fit_calibrated(data: Dataset, settings: SlideLabelSettings, context: FitContext) -> Part:
    """Fit the bag model and its calibration."""
    classes = data.outcome.classes
    labels = class_indices(data.units["label"], classes)
    part, (logits,) = fit_bag_model(data, [Target(labels, len(classes))], settings, context)
    return Part(part.arrays, {**part.info, **calibration_info(logits, labels)})
