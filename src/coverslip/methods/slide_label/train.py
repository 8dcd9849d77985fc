"""Training the bag model, and calibrating it on its out-of-fold outputs."""

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.bag_model.fit import fit_bag_model
from coverslip.methods.slide_label.heads import head_for
from coverslip.methods.slide_label.settings import SlideLabelSettings


def fit_calibrated(data: Dataset, settings: SlideLabelSettings, context: FitContext) -> Part:
    """Fit the bag model and its calibration."""
    head = head_for(data.outcome)
    targets = head.targets(data.outcome, data.units)
    part, outputs = fit_bag_model(data, targets, settings, context)
    return Part(part.arrays, {**part.info, **head.calibrate(data.outcome, targets, outputs)})
