"""How a classifier learns: quickly on a CPU, or as in the MMDX paper."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from spectralzoo.io.errors import InputError
from spectralzoo.workflows.training.optimizer import Muon, cosine_factor, learning_rate_factor


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """`decay` is the factor on the learning rate, by the share of the budget that is spent."""

    optimizer: type[torch.optim.AdamW]
    learning_rate: float
    decay: Callable[[float], float]
    batch_size: int
    label_smoothing: float = 0.0
    epochs: int | None = None
    patience: int | None = None


SCHEDULES = {
    "quick": Schedule(
        optimizer=Muon,
        learning_rate=0.006,
        decay=learning_rate_factor,
        batch_size=32,
        label_smoothing=0.05,
    ),
    "paper": Schedule(
        optimizer=torch.optim.AdamW,
        learning_rate=0.001,
        decay=cosine_factor,
        batch_size=4,
        epochs=200,
        patience=20,
    ),
}


def schedule(name: str, **flags: Any) -> Schedule:
    """The schedule of this name, with the values of the flags that are not None."""
    if str(name) not in SCHEDULES:
        raise InputError(f"--schedule {name} is unknown; use one of {', '.join(SCHEDULES)}.")
    return replace(SCHEDULES[name], **{k: value for k, value in flags.items() if value is not None})
