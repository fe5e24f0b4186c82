"""PWLS-TNV-L0: penalised weighted least squares, with total nuclear variation and a count of edges.

The baseline of Ding et al. (Med Phys 45:3614, 2018), solved by the alternating direction method.
"""

import math

import torch
from torch import Tensor

from spectralzoo.physics.pair_geometry import water_like
from spectralzoo.physics.simplex import project_to_simplex

# The material nearest to water has no contrast of its own, and gets this share of the faintest.
HOST_SCALE = 0.1


def pwls_tnv_l0(
    pair: Tensor,
    pair_hu: Tensor,
    start: Tensor,
    noise_hu: Tensor,
    tnv_weight: float,
    l0_weight: float,
    iterations: int,
    penalty: float,
) -> Tensor:
    """Fractions (batch, materials, rows, columns) that explain a pair with few, shared edges.

    Args:
        pair: (batch, 2, rows, columns).
        pair_hu: (materials, 2).
        start: The first guess at the fractions.
        noise_hu: Each energy's standard deviation, (2,), whose inverse weights the data.
        penalty: How tightly the splitting ties its copies of the fractions together.
    """
    size = pair.shape[2:]
    # Fractions count in units of noise. Or a little air in muscle would be smoother than fat.
    contrast = (pair_hu - water_like(pair_hu)) / noise_hu
    scale = contrast.norm(dim=1, keepdim=True)
    scale = scale.clamp(min=HOST_SCALE * scale.sort(dim=0).values[1])
    whitened, scale = contrast / scale, scale[:, :, None]
    data = _mixed(whitened, (pair - water_like(pair_hu)[:, None, None]) / noise_hu[:, None, None])
    # The normal equations are diagonal in these mixtures of materials and in spatial frequency.
    stiffness, mixtures = torch.linalg.eigh((whitened @ whitened.T).double())
    mixtures = mixtures.to(pair)
    down, across = torch.fft.fftfreq(size[0]), torch.fft.rfftfreq(size[1])
    laplacian = 4 * (math.pi * down[:, None]).sin() ** 2 + 4 * (math.pi * across).sin() ** 2
    inverse = 1 / (stiffness.to(pair).relu()[:, None, None] + penalty * (1 + laplacian.to(pair)))

    feasible, feasible_dual = start * scale, torch.zeros_like(start)
    edges = _gradient(feasible)
    edges_dual = torch.zeros_like(edges)
    for _ in range(iterations):
        pull = data + penalty * (feasible - feasible_dual + _adjoint(edges - edges_dual))
        spectrum = torch.fft.rfft2(_mixed(mixtures.T, pull)) * inverse
        fractions = _mixed(mixtures, torch.fft.irfft2(spectrum, size))
        feasible_dual += fractions
        feasible = project_to_simplex(feasible_dual / scale, scale**-2) * scale
        feasible_dual -= feasible
        edges_dual += _gradient(fractions)
        edges = _shrink_singular_values(edges_dual, tnv_weight / penalty)
        edges = torch.nn.functional.hardshrink(edges, math.sqrt(2 * l0_weight / penalty))
        edges_dual -= edges
    return feasible / scale


def _mixed(matrix: Tensor, images: Tensor) -> Tensor:
    return (matrix @ images.flatten(2)).unflatten(2, images.shape[2:])


def _gradient(images: Tensor) -> Tensor:
    return torch.stack([images.roll(-1, axis) - images for axis in (2, 3)])


def _adjoint(gradient: Tensor) -> Tensor:
    down, across = gradient
    return down.roll(1, 2) - down + across.roll(1, 3) - across


def _shrink_singular_values(gradient: Tensor, amount: float) -> Tensor:
    """Soft-threshold each pixel's (materials, 2) Jacobian, through its 2 x 2 Gram matrix."""
    down, across = gradient
    a, b, c = (
        product.sum(dim=1, keepdim=True) for product in (down * down, down * across, across**2)
    )
    gap = torch.hypot((a - c) / 2, b) + 1e-12
    large, small = (
        (1 - amount * ((a + c) / 2 + sign * gap).clamp(min=1e-12).rsqrt()).relu()
        for sign in (1, -1)
    )
    mean, tilt = (large + small) / 2, (large - small) / (2 * gap)
    straight, crossed = tilt * (a - c) / 2, tilt * b
    return torch.stack(
        [down * (mean + straight) + across * crossed, across * (mean - straight) + down * crossed]
    )
