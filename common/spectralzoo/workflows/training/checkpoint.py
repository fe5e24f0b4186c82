"""All that a training needs to go on after a kill."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from monai.engines import SupervisedTrainer
from torch import Tensor, nn

from spectralzoo.io.errors import reading
from spectralzoo.workflows.store import OutputStore


@dataclass
class Progress:
    """How far a training has come.

    Attributes:
        share: Of the budget, from 0 to 1; it is 1 after an early stop too.
        seconds: Spent on the budget.
        merit, weights, facts: Of the best validation, where higher merit is better.
        since_best: The validations after that one.
    """

    step: int = 0
    share: float = 0.0
    seconds: float = 0.0
    merit: float = -float("inf")
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    since_best: int = 0


def save_checkpoint(path: Path, trainer: SupervisedTrainer, progress: Progress) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the one before."""
    states = {name: part.state_dict() for name, part in _parts(trainer).items()}
    with OutputStore(path.parent).publish(path.name) as partial:
        write_tensors(partial, {**states, "progress": vars(progress)})


def load_checkpoint(path: Path, trainer: SupervisedTrainer) -> Progress:
    """Put the trainer where it was."""
    with reading(path, "a checkpoint"):
        saved = torch.load(path, map_location="cpu", weights_only=True)
        for name, part in _parts(trainer).items():
            part.load_state_dict(saved[name])
    progress = Progress(**saved["progress"])
    trainer.state.iteration = progress.step
    return progress


def write_tensors(path: Path, content: object) -> None:
    """``torch.save``, but a full disk raises an `OSError` that says so."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    path.write_bytes(buffer.getbuffer())


def _parts(trainer: SupervisedTrainer) -> dict[str, Any]:
    parts = {"network": trainer.network, "optimizer": trainer.optimizer}
    loss = trainer.loss_function
    return {**parts, "loss": loss} if isinstance(loss, nn.Module) else parts
