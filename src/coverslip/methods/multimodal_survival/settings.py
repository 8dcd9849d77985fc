"""The `model` section of a multimodal-survival study."""

from typing import ClassVar, Literal

from pydantic import Field

from coverslip.core.settings import Settings
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.nets.schedule import Schedule

SLIDES, OMICS, CLINICAL_INPUT = "slides", "omics", "clinical"
BAG_MODEL = "bag_model"
NETWORK_NEEDS = {
    "amil": {SLIDES},
    "snn": {OMICS},
    "fusion": {SLIDES, OMICS},
    "concat": {SLIDES, OMICS},
}
INNER_FOLDS = 5  # of the training patients, for out-of-fold risks


class NetworkTraining(Schedule):
    """How the paper's networks are trained."""

    heavy: ClassVar[bool] = True

    members: int = Field(1, ge=1, le=INNER_FOLDS, description="each leaves out its own fifth")
    epochs: int = Field(10, ge=1, le=10_000)
    patience: int | None = Field(None, ge=1, description="default: the last epoch is kept")
    learning_rate: float = Field(2e-4, gt=0)
    weight_decay: float = Field(1e-5, ge=0)
    dropout: float = Field(0.25, ge=0, lt=1)
    l1: float = Field(1e-5, ge=0, description="on the molecular and fusion layers")
    balanced: bool = Field(False, description="draw each time bin and status equally")
    alpha: float = Field(0, ge=0, le=1, description="lowers the weight of the censored")
    censored_bin: Literal["survived", "unknown"] = "survived"
    skip: bool = Field(False, description="feed both modalities past the fusion too")
    max_tiles: int = Field(1024, ge=1, description="drawn from a bag for each training step")


class CellSettings(Settings):
    """Counting cells in the tiles that mattered most."""

    lymphocyte: str = "lymphocyte"
    tumour: str = "tumour"
    top_share: float = Field(0.01, gt=0, le=1)
    til: tuple[int, int, int] = Field((20, 10, 5), description="cells, lymphocytes, tumour cells")
    inclusive: bool = Field(False, description="reaching those counts is enough")


class SurvivalSettings(NetworkTraining):
    """The `model` section of a multimodal-survival study."""

    cox: bool = Field(True, description="a ridge Cox model of each input")
    penalty: float = Field(1.0, gt=0, description="multiplies the Cox models' penalties")
    bag_model: BagModelSettings = Field(BagModelSettings(), description="joins the Cox models")
    network: Literal["amil", "snn", "fusion", "concat"] | None = None
    clinical: bool = Field(False, description="cohort.clinical is a third input")
    scaling: Literal["rank", "standard"] = "rank"
    max_genes: int | None = Field(None, ge=1, description="those that vary most")
    cells: CellSettings = CellSettings()
