"""Adjust volume fractions so that they give a measured CT number back."""

import torch
from torch import Tensor

from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.tissue_model import mix

LOCAL_MEAN_SIGMA_PX = 1.0


def densest_level(proportions: Tensor, material_hu: Tensor) -> Tensor:
    """The CT number (batch, 1, rows, columns) of the dense materials alone, in their proportions.

    A brighter pixel saturates there. Undiluted contrast in a vein then stays iodine, although only
    bone could reach its CT number.
    """
    dense_hu = 500.0  # Not a constant of the module, which TorchScript cannot read.
    is_dense = (material_hu >= material_hu.max().clamp(max=dense_hu)).to(proportions)
    sums = mix(proportions, torch.stack([is_dense * material_hu, is_dense], dim=1))
    return sums[:, :1] / sums[:, 1:]


def mix_to_level(proportions: Tensor, level: Tensor, material_hu: Tensor) -> Tensor:
    """Fractions whose CT number is ``level``, and which otherwise keep the given proportions.

    The materials above the level form one mixture and those below it another. Exactly one blend of
    the two has the right CT number. A level beyond the basis gives the nearest pure material.

    Args:
        proportions: positive, at any scale, (batch, materials, rows, columns).
        level: HU, (batch, 1, rows, columns).
        material_hu: (materials,).
    """
    level = level.clamp(material_hu.min() + 1e-3, material_hu.max() - 1e-3)
    offset = (material_hu[:, None, None] - level) * proportions
    surplus = offset.relu().sum(dim=1, keepdim=True)
    deficit = offset.neg().relu().sum(dim=1, keepdim=True)
    # The lever rule: each side is scaled by the other side's moment about the level.
    is_above = offset.detach().sign().relu()
    fractions = proportions * torch.lerp(surplus, deficit, is_above)
    return fractions / fractions.sum(dim=1, keepdim=True)


def match_scan(fractions: Tensor, scan: Tensor, material_hu: Tensor) -> Tensor:
    """Project fractions onto a scan's local means; matching each pixel would put the noise back.

    Args:
        fractions: (batch, materials, rows, columns).
        scan: HU, (batch, 1, rows, columns).
        material_hu: each material's CT number in this scan, (materials,).
    """
    material_hu, proportions = material_hu.to(fractions), fractions + 1e-12
    ceiling = densest_level(proportions, material_hu)
    level = matched_level(fractions, scan, material_hu, ceiling)
    return mix_to_level(proportions, level.minimum(ceiling), material_hu)


def matched_level(fractions: Tensor, scan: Tensor, material_hu: Tensor, ceiling: Tensor) -> Tensor:
    """The HU that fractions give, shifted to the local means of a scan up to its `ceiling`."""
    explained = mix(fractions, material_hu[:, None])
    # Noise below air must average out, but metal must not spill into the tissue beside it.
    measured = scan.clamp(min=material_hu.min() - 50).minimum(ceiling)
    return explained + gaussian_blur(measured - explained, LOCAL_MEAN_SIGMA_PX)
