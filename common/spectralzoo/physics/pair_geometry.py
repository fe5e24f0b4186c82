"""Where materials lie in the plane of two energies, and how one such plane maps to another."""

import torch
from torch import Tensor


def water_like(pair_hu: Tensor) -> Tensor:
    """The CT numbers (2,) of the material nearest to water, among (materials, 2)."""
    return pair_hu[pair_hu.mean(dim=1).abs().argmin()]


def dense_slope(pair_hu: Tensor) -> Tensor:
    """How fast ``low - high`` grows with their mean, from there through the denser materials."""
    low, high = (pair_hu - water_like(pair_hu)).unbind(1)
    is_dense = low + high > 0
    slopes = torch.where(is_dense, 2 * (low - high) / (low + high), 0)
    return slopes.sum() / is_dense.sum().clamp(min=1)


def energy_map(source_hu: Tensor, target_hu: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix (2, 2) and offset (2,) that take one pair's values to another's, as ``x @ m + b``.

    Both arguments hold the same materials, (materials, 2). The map keeps the one nearest to water
    and the lightest in their places, and the others in their directions from the former.
    """
    centre = target_hu.mean(dim=1).abs().argmin()
    source, target = [(hu - hu[centre]).double().cpu() for hu in [source_hu, target_hu]]
    length = torch.linalg.vector_norm(target, dim=1, keepdim=True).clamp(min=1e-9)
    along = target / length
    normal = along.flip(1) * torch.tensor([1, -1])
    # A material's distance counts little beside its direction: a calibration may take weaker bone
    # or iodine for the pure material, which changes the distance alone.
    weight = torch.full_like(length, 0.02)
    weight[target.mean(dim=1).argmin()] = 1
    rows = [(source / length)[:, :, None] * axis[:, None] for axis in [normal, weight * along]]
    wanted = torch.cat([torch.zeros_like(weight), weight])
    solution = torch.linalg.pinv(torch.cat(rows).flatten(1)) @ wanted
    matrix = solution.view(2, 2).to(target_hu)
    return matrix, target_hu[centre] - source_hu[centre] @ matrix
