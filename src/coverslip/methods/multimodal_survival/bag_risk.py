"""The bag model as a candidate for risk, which finds what a few tiles or one kind of tissue say."""

import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.bag_model.fit import fit_bag_model
from coverslip.methods.bag_model.targets import Target
from coverslip.methods.multimodal_survival.settings import BAG_MODEL, SurvivalSettings
from coverslip.stats.ridge_cox import RiskSets
from coverslip.tasks.survival.columns import outcomes_of


def fit_bag_risk(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Fit the bag model to each patient's martingale residual: the event, less what was expected.

    That residual is the gradient of Cox's likelihood, so it allows for censoring.
    """
    patients = len(data.units)
    residuals = -patients * RiskSets(*outcomes_of(data.units)).loss(np.zeros(patients))[1]
    part, (left_out,) = fit_bag_model(data, [Target(residuals)], settings.bag_model, context)
    return Part({**part.arrays, f"left_out.{BAG_MODEL}": left_out[:, 0]}, part.info)
