"""Adjust volume fractions so that they give both images of a measured pair back.

The pair's mean is precise in each pixel. What tells iodine from bone lies in the difference, and
is a tenth of the noise, so it is read from whole regions.
"""

import torch
from torch import Tensor
from torch.nn import functional

from spectralzoo.physics.consistency import match_scan
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.pair_geometry import dense_slope, water_like
from spectralzoo.physics.tissue_model import mix

CELL_PX = 4
REACH_CELLS = 6
# Cells belong to one region if the fractions' mean HU, and their difference, are this close.
SAME_LEVEL_HU = 12.0
SAME_DIFFERENCE_HU = 40.0
# The network's own answer counts as this many cells, so it prevails in small structures.
PRIOR_CELLS = 1.0
# With more air than this, the difference is too faint to tell fat from muscle.
MOST_AIR = 0.2


def match_pair(fractions: Tensor, pair: Tensor, pair_hu: Tensor) -> Tensor:
    """Project fractions onto a pair's local mean, and onto its difference in uniform regions.

    Args:
        fractions: (batch, materials, rows, columns).
        pair: HU, (batch, 2, rows, columns).
        pair_hu: each material's CT numbers in this pair, (materials, 2).
    """
    pair_hu = pair_hu.to(fractions)
    material_hu, centre, slope = pair_hu.mean(dim=1), water_like(pair_hu), dense_slope(pair_hu)
    cells, measured = (functional.avg_pool2d(x, CELL_PX, ceil_mode=True) for x in (fractions, pair))
    explained = mix(cells, pair_hu)

    def across(images: Tensor) -> Tensor:
        return images[:, :1] - images[:, 1:] - slope * images.mean(dim=1, keepdim=True)

    level = explained.mean(dim=1, keepdim=True)
    # Below the material nearest to water, the difference hardly depends on the level.
    own = across(explained) + slope * level.clamp(max=centre.mean())
    in_basis = measured.mean(dim=1, keepdim=True) < material_hu.max()
    error = across(measured - explained) * in_basis
    guide = torch.cat([level / SAME_LEVEL_HU, own / SAME_DIFFERENCE_HU], dim=1)
    total, count = _regional_sums(torch.cat([own + error, torch.ones_like(own)], 1), guide).split(
        1, dim=1
    )
    shift = (total - own * count) / (count + PRIOR_CELLS)

    target = explained + shift * pair_hu.new_tensor([0.5, -0.5])[:, None, None]
    wanted, present = direct_inversion(torch.cat([target, explained]), pair_hu.cpu()).chunk(2)
    solidity = (1 - cells[:, material_hu.argmin(), None] / MOST_AIR).relu()
    change = functional.interpolate(
        (wanted - present) * solidity, scale_factor=float(CELL_PX), mode="bilinear"
    )
    proportions = (fractions + change[:, :, : pair.shape[2], : pair.shape[3]]).relu()
    return match_scan(fractions, pair.mean(dim=1, keepdim=True), material_hu, proportions)


def _regional_sums(values: Tensor, guide: Tensor) -> Tensor:
    """Sum over nearby cells whose `guide` is within about 1: down the columns, then along rows."""
    for _ in range(2):
        near, near_guide = (
            functional.pad(x, [0, 0, REACH_CELLS, REACH_CELLS]).unfold(2, x.shape[2], 1)
            for x in (values, guide)
        )
        values, guide = values.mT.contiguous(), guide.mT.contiguous()
        likeness = (near_guide - guide[:, :, None]).square().sum(dim=1, keepdim=True).mul(-0.5)
        values = (near * likeness.clamp(min=-30).exp()).sum(dim=2)
    return values
