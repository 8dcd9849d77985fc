"""Settings of the training loop. Importing them loads no network library."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from pydantic import Field

from coverslip.core.settings import Settings

# Called after each epoch with its number, `train_loss` and `val_loss`. Epoch 0 is the start.
OnEpoch = Callable[[int, Mapping[str, float]], None]


class Schedule(Settings):
    """The optimiser's settings, the number of epochs and early stopping."""

    heavy: ClassVar[bool] = False  # whether its arithmetic outweighs the cost of mixed precision

    epochs: int = Field(60, ge=1, le=10_000)
    patience: int | None = Field(8, ge=1, description="epochs without a lower validation loss")
    batch_size: int = Field(32, ge=2)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    anneal: bool = Field(False, description="learning-rate warm-up and cosine decay")


class PixelSchedule(Schedule):
    """The schedule of a network that learns from pixels."""

    heavy: ClassVar[bool] = True

    anneal: bool = True
    epoch_tiles: int | None = Field(None, ge=2, description="default: all of the tiles")
    stain_jitter: float = Field(0.2, ge=0, le=1, description="how far each stain's strength varies")
