"""What the mineral networks share, so that they differ in their architecture alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.physics.minerals import BinBasis
from spectralzoo.physics.simplex import project_to_simplex

FEATURES_PER_BIN = 2


class MineralNetwork(nn.Module):
    """Images (batch, bins, rows, columns) of any size to fractions (batch, materials, ...).

    Args:
        basis: The materials, and the unit of the images.
        stride: What the sides of `scores`' input must be multiples of.
    """

    void: Tensor
    contrast: Tensor

    def __init__(self, basis: BinBasis, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.register_buffer("void", torch.tensor(basis.values[0]).float()[:, None, None])
        self.register_buffer("contrast", torch.tensor(basis.contrast).float()[:, None, None])

    def scores(self, features: Tensor) -> Tensor:
        """One unbounded map per material, from each bin's features in turn."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = images.shape[2], images.shape[3]
        padding = [0, -columns % self.stride, 0, -rows % self.stride]
        level = functional.pad((images - self.void) / self.contrast, padding, mode="replicate")
        # Pyrite is ten times as bright as quartz; the saturating copy keeps pores in view.
        features = torch.stack([level / 3, 2 * torch.tanh(level / 1.5) - 1], dim=2).flatten(1, 2)
        scores = self.scores(features.contiguous(memory_format=torch.channels_last))
        scores = scores[:, :, :rows, :columns].contiguous().float()
        fractions = project_to_simplex(scores.detach())
        if not self.training:
            return fractions
        # The gradient skips the projection, or a mineral that it sets to 0 could never come back.
        centred = scores - scores.mean(dim=1, keepdim=True)
        return fractions + (centred - centred.detach())
