"""Adjust volume fractions so that they give a measured CT number back."""

import torch
from torch import Tensor

from spectralzoo.physics.filters import gaussian_blur

LOCAL_MEAN_SIGMA_PX = 1.0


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
    fractions = proportions * torch.addcmul(surplus, is_above, deficit - surplus)
    return fractions / fractions.sum(dim=1, keepdim=True)


def match_scan(fractions: Tensor, scan: Tensor, material_hu: Tensor) -> Tensor:
    """Project fractions onto a scan's local means; matching each pixel would put the noise back.

    Args:
        fractions: (batch, materials, rows, columns).
        scan: HU, (batch, 1, rows, columns).
        material_hu: each material's CT number in this scan, (materials,).
    """
    material_hu = material_hu.to(fractions)
    explained = (fractions * material_hu[:, None, None]).sum(dim=1, keepdim=True)
    # Noise below air must average out, but metal must not spill into the tissue beside it.
    measured = scan.clamp(material_hu.min() - 50, material_hu.max())
    level = explained + gaussian_blur(measured - explained, LOCAL_MEAN_SIGMA_PX)
    return mix_to_level(fractions + 1e-12, level, material_hu)
