"""Least squares in a network's place: the baselines that need no training."""

import numpy as np
import torch
from torch import Tensor, nn

from spectralzoo.networks.baselines import non_local_means
from spectralzoo.physics.least_squares import ConstrainedLeastSquares, noise_by_bin
from spectralzoo.physics.minerals import BinBasis


class Inversion(nn.Module):
    """Each voxel on its own."""

    def __init__(self, basis: BinBasis) -> None:
        super().__init__()
        self.solve = ConstrainedLeastSquares(basis.values)

    def forward(self, images: Tensor) -> Tensor:
        return self.solve(images)


class DenoisedInversion(Inversion):
    """Non-local means on all bins together, and then each voxel on its own.

    Args:
        strength: The filter's cut-off, in units of each bin's noise.
    """

    def __init__(self, basis: BinBasis, strength: float = 2.0) -> None:
        super().__init__(basis)
        self.strength = strength
        self.least_noise = 1e-4 * np.ptp(basis.values, axis=0)

    def forward(self, images: Tensor) -> Tensor:
        smooth = [
            non_local_means(image, np.maximum(noise_by_bin(image), self.least_noise), self.strength)
            for image in images.numpy(force=True)
        ]
        return self.solve(torch.from_numpy(np.stack(smooth)).to(images))
