"""Settings of the training loop. Importing them loads no network library."""

from collections.abc import Callable, Mapping

from pydantic import Field

from coverslip.core.settings import Settings

# Called after each epoch with its number, `train_loss` and `val_loss`. Epoch 0 is the start.
OnEpoch = Callable[[int, Mapping[str, float]], None]


class Schedule(Settings):
    """How long and how hard to optimise."""

    epochs: int = Field(60, ge=1, le=10_000)
    patience: int = Field(8, ge=1, description="epochs without a lower validation loss")
    batch_size: int = Field(32, ge=2)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    anneal: bool = Field(False, description="warm the rate up, then lower it along a cosine")
