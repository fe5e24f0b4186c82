"""What one CT number says about composition, once anatomy has answered two questions.

Above muscle, the excess is bone or iodine. Below muscle, the deficit is fat or partial air.
"""

import torch
from torch import Tensor

from spectralzoo.physics.filters import suppress_noise


def tissue_fractions(
    hu: Tensor, iodine_share: Tensor, fat_share: Tensor, material_hu: Tensor
) -> Tensor:
    """Fractions of air, adipose, muscle, bone and iodine that give ``hu`` back.

    Beyond the densest material, as in metal, the mixture is extrapolated: muscle turns negative.

    Args:
        hu: (batch, 1, rows, columns).
        iodine_share: the part of any excess that is iodine and not bone, shaped like ``hu``.
        fat_share: 1 where a deficit is fat first, 0 where it is only air, shaped like ``hu``.
        material_hu: the five materials in this scan, (5,) or (batch, 5).

    Returns:
        (batch, 5, rows, columns).
    """
    air_hu, adipose_hu, muscle_hu, bone_hu, iodine_hu = material_hu.view(-1, 5, 1, 1).split(1, 1)
    excess = (hu - muscle_hu).relu()
    deficit = torch.minimum((muscle_hu - hu).relu(), muscle_hu - air_hu)
    iodine = excess * iodine_share / (iodine_hu - muscle_hu)
    bone = excess * (1 - iodine_share) / (bone_hu - muscle_hu)
    fat_deficit = muscle_hu - adipose_hu
    most_fat = torch.minimum(
        deficit / fat_deficit, (muscle_hu - air_hu - deficit) / (adipose_hu - air_hu)
    )
    adipose = fat_share * most_fat
    air = (deficit - adipose * fat_deficit).relu() / (muscle_hu - air_hu)
    return torch.cat([air, adipose, 1 - air - adipose - bone - iodine, bone, iodine], dim=1)


def mix(fractions: Tensor, material_values: Tensor) -> Tensor:
    """Images (batch, n, rows, columns) of fractions, for material values (materials, n)."""
    images = material_values.t().expand(len(fractions), -1, -1).bmm(fractions.flatten(2))
    return images.unflatten(2, fractions.shape[2:])


def estimate_pair(scan: Tensor, context: Tensor, pair_hu: Tensor, low_weight: Tensor) -> Tensor:
    """The pair (batch, 2, rows, columns) that anatomy suggests, and whose blend is the scan.

    Args:
        scan: HU, (batch, 1, rows, columns).
        context: the chance of skeleton, of contrast and of fat, (batch, 3, rows, columns).
        pair_hu: the five materials at both energies, (5, 2).
        low_weight: the scan's voltage, (batch,) or (1,).
    """
    skeleton, contrast, fatty = context.split(1, dim=1)
    material_hu = torch.lerp(pair_hu[:, 1], pair_hu[:, 0], low_weight[:, None])
    # Noise around muscle would otherwise be rectified into iodine and fat.
    level = suppress_noise(scan)
    fractions = tissue_fractions(level, (1 - skeleton) * contrast, fatty, material_hu)
    difference = mix(fractions, pair_hu[:, :1] - pair_hu[:, 1:])
    high = scan - low_weight.view(-1, 1, 1, 1) * difference
    return torch.cat([high + difference, high], dim=1)


def blend(pair: Tensor, low_weight: Tensor) -> Tensor:
    """The scan ``w * low + (1 - w) * high``, (batch, 1, rows, columns)."""
    return torch.lerp(pair[:, 1:], pair[:, :1], low_weight.view(-1, 1, 1, 1))
