"""MMDX's objectives (equations 18 to 21).

Fractions are (batch, materials, rows, columns), and pairs (batch, 2, rows, columns) in HU. Errors
in attenuation are relative to water's, so 1,000 HU count as 1.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.physics.bases import SPECKS, Basis
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.tissue_model import mix

BOUNDARY_WEIGHT = 0.01
SPECK_WEIGHT = 0.1
WATER_HU = 1000.0


def reconstruction_loss(fractions: Tensor, pair: Tensor, pair_hu: Tensor) -> Tensor:
    """Equation 18: the squared distance between the pair and what the fractions make of it."""
    return ((mix(fractions, pair_hu) - pair) / WATER_HU).square().sum(dim=1).mean()


def boundary_loss(fractions: Tensor, pair: Tensor, pair_hu: Tensor) -> Tensor:
    """Equation 19: the absolute error, weighted by a softmax of the reconstruction's Laplacian.

    The weights sum to 1 in each image. The equation divides by the number of pixels once more,
    which would make the term vanish at any real image size.
    """
    image = mix(fractions, pair_hu) / WATER_HU
    padded = functional.pad(image.detach(), [1, 1, 1, 1], mode="replicate")
    laplacian = padded[..., 1:-1].diff(n=2, dim=2) + padded[..., 1:-1, :].diff(n=2, dim=3)
    weights = laplacian.abs().flatten(2).softmax(dim=2)
    return (weights * (image - pair / WATER_HU).abs().flatten(2)).sum(dim=2).mean()


def attribution_loss(fractions: Tensor, target: Tensor, pair_hu: Tensor) -> Tensor:
    """The error in the HU that each material adds to or takes from water, on a square-root scale.

    Marrow is 2% cortical bone. Calling it iodine costs almost no squared error in the fractions,
    and is the mistake that matters most.
    """
    contrast_hu = pair_hu.mean(dim=1).abs()[:, None, None]
    error = (fractions * contrast_hu + 3).sqrt() - (target * contrast_hu + 3).sqrt()
    return error.square().sum(dim=1).mean() / WATER_HU


class SupervisedLoss(nn.Module):
    """Equation 21, for examples with true ``fractions``, plus :func:`attribution_loss`.

    Specks of calcification, which a mean over all pixels would lose, have a mean of their own.
    """

    def __init__(
        self,
        basis: Basis,
        boundary_weight: float = BOUNDARY_WEIGHT,
        attribution_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.pair_hu = torch.from_numpy(basis.pair_hu).float()
        self.boundary_weight, self.attribution_weight = boundary_weight, attribution_weight
        self.specks = [index for index, name in enumerate(basis.materials) if name == SPECKS]

    def forward(self, fractions: Tensor, example: Mapping[str, Tensor]) -> Tensor:
        target, pair_hu = example["fractions"], self.pair_hu.to(fractions)
        speck_errors = (fractions - target)[:, self.specks][target[:, self.specks] > 0]
        return (
            functional.mse_loss(fractions, target)
            + SPECK_WEIGHT * speck_errors.square().sum() / max(len(speck_errors), 1)
            + self.boundary_weight * boundary_loss(fractions, mix(target, pair_hu), pair_hu)
            + self.attribution_weight * attribution_loss(fractions, target, pair_hu)
        )


class EachExampleAlike(nn.Module):
    """The mean root of a loss over the examples, so that the hardest do not drown the others."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, fractions: Tensor, examples: Mapping[str, Tensor]) -> Tensor:
        losses = [
            self.loss(one[None], {key: value[index, None] for key, value in examples.items()})
            for index, one in enumerate(fractions)
        ]
        return (torch.stack(losses) + 1e-6).sqrt().mean()


class UnlabelledLoss(nn.Module):
    """Equation 20: direct inversion's pseudo-labels at first, and then the reconstruction.

    Pseudo-labels come from an example's ``measured`` pair. The reconstruction is held against its
    ``second_pair``, whose noise the network has not seen, or it would learn to copy the noise.

    Args:
        progress: From the number of steps taken to the share of the training that is spent.
    """

    def __init__(
        self,
        pair_hu: NDArray[np.float64],
        progress: Callable[[int], float],
        boundary_weight: float = BOUNDARY_WEIGHT,
    ) -> None:
        super().__init__()
        self.pair_hu, self.progress, self.boundary_weight = pair_hu, progress, boundary_weight
        self.steps: Tensor
        self.register_buffer("steps", torch.tensor(0))  # So that a checkpoint has it.

    def forward(self, fractions: Tensor, example: Mapping[str, Tensor]) -> Tensor:
        gamma = math.exp(-5 * self.progress(int(self.steps)))
        self.steps += 1
        pair, pair_hu = example["second_pair"], fractions.new_tensor(self.pair_hu)
        pseudo_labels = direct_inversion(example["measured"], self.pair_hu)
        return (
            gamma * functional.mse_loss(fractions, pseudo_labels)
            + (1 - gamma) * reconstruction_loss(fractions, pair, pair_hu)
            + self.boundary_weight * boundary_loss(fractions, pair, pair_hu)
        )
