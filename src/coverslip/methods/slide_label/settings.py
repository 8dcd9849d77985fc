"""The `model` section of a slide-label study."""

from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.shared.referral_settings import ReferralSettings


class SlideLabelSettings(BagModelSettings):
    """The `model` section of a slide-label study."""

    referral: ReferralSettings = ReferralSettings()
