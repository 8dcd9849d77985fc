"""The `model` section of a receptor-status study."""

from typing import Literal

from pydantic import Field

from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.nets.schedule import PixelSchedule

PATCHES = "patches"


class EnsembleTraining(PixelSchedule):
    """How the ensemble is trained."""

    backbone: str = Field("resnet18.tv_in1k", description="a ResNet, cut after its third stage")
    pretrained: bool = True
    pooling: Literal["mean", "max", "attention"] = "mean"
    members: int = Field(5, ge=2, le=10, description="networks, each with its own inner fold")
    bag_patches: int = Field(128, ge=1, description="drawn from a patient for each training step")
    epochs: int = Field(20, ge=1, le=10_000)
    patience: int | None = Field(5, ge=1)
    batch_size: int = Field(4, ge=2, description="patients")
    learning_rate: float = Field(1e-4, gt=0)
    stain_jitter: float = Field(0.1, ge=0, le=1)


class ReceptorSettings(EnsembleTraining):
    """The `model` section of a receptor-status study."""

    patches_per_slide: int = Field(1024, ge=1, description="all of which a prediction pools")
    svm_backbone: str | None = Field("vgg16.tv_in1k", description="frozen, for the SVM baseline")
    tissue_types: tuple[str, ...] = Field((), description="annotated classes to sum relevance in")
    referral: ReferralSettings = ReferralSettings()
