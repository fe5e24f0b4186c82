"""CT numbers as a network's input."""

import torch
from torch import Tensor

WINDOW_COUNT = 4


def hu_windows(hu: Tensor) -> Tensor:
    """Lung, soft-tissue, enhancement and bone windows: (batch, 1, ...) to (batch, 4, ...)."""
    lung = (hu.clamp(-1000, 0) + 250) / 400
    soft_tissue = (hu.clamp(-150, 150) + 20) / 80
    enhancement = (hu.clamp(40, 450) - 70) / 80
    bone = (hu.clamp(200, 1500) - 200) / 200
    return torch.cat([lung, soft_tissue, enhancement, bone], dim=1)
