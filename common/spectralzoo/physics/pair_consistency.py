"""Adjust volume fractions so that they give both images of a measured pair back.

The pair's mean, the *level*, is precise in each pixel. What tells iodine from bone lies in the
difference, and can be a tenth of the noise, so it is read from whole regions. In small structures,
and between fat and air, the difference is too faint, and the network's answer stands.
"""

import torch
from torch import Tensor
from torch.nn import functional

from spectralzoo.physics.consistency import densest_level, matched_level, mix_to_level
from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.noise import noise_level
from spectralzoo.physics.pair_geometry import dense_slope, water_like
from spectralzoo.physics.tissue_model import mix

CELL_PX = 4
REACH_CELLS = 6
# Cells belong to one region if their level, and their difference, are about this close.
SAME_REGION_HU = (7.0, 40.0)
# From the fewest cells that make a region to those at which the measurement alone decides.
REGION_CELLS = (2.0, 8.0)
# The same for its level above the host's.
DENSE_FROM_HU = (5.0, 15.0)
# What iodine and bone are mixed into: from water to dense muscle.
HOST_HU = (-20.0, 75.0)
FEWEST_HOST_CELLS = 100
# How far a scanner's spectra may turn a material's line, in difference per level.
SLOPE_TOLERANCE = 0.045
# A region this far off every line is not in the host, but in an organ as dense as the basis says.
MISFIT_HU = (3.0, 7.0)
LEAST_NOISE_HU = 3.0


def match_pair(fractions: Tensor, pair: Tensor, pair_hu: Tensor) -> Tensor:
    """Project fractions onto a pair's local level, and onto its difference in dense regions.

    Args:
        fractions: (batch, materials, rows, columns).
        pair: HU, (batch, 2, rows, columns).
        pair_hu: each material's CT numbers in this pair, (materials, 2).
    """
    slices = zip(fractions.split(1), pair.split(1), strict=True)
    return torch.cat([_match_slice(*one, pair_hu.to(fractions)) for one in slices])


def _match_slice(fractions: Tensor, pair: Tensor, pair_hu: Tensor) -> Tensor:
    def coarse(images: Tensor) -> Tensor:
        return functional.avg_pool2d(images, CELL_PX, ceil_mode=True)

    def fine(cells: Tensor) -> Tensor:
        pixels = functional.interpolate(cells, scale_factor=float(CELL_PX), mode="bilinear")
        return pixels[:, :, : pair.shape[2], : pair.shape[3]]

    material_hu, cells, scan = pair_hu.mean(dim=1), coarse(fractions), _level(pair)
    explained = mix(cells, pair_hu)
    regional, size = _regional_pair(coarse(pair), explained, material_hu.max())
    host = _host(regional, pair_hu)
    trust = _ramp(size, REGION_CELLS) * _ramp(_level(regional - host), DENSE_FROM_HU)
    change = trust * (_composition(regional, host, pair_hu) - cells)

    # A pixel that only noise sets apart from its region takes the region's level and composition.
    moments = torch.cat([_level(regional), _level(regional).square(), trust], dim=1)
    smooth, square, trust = fine(moments).split(1, dim=1)
    spread = gaussian_blur(scan - smooth, 1.2).square() + 4 * (square - smooth.square())
    noise_hu = noise_level(scan[:, :, ::8]).clamp(min=LEAST_NOISE_HU)
    flatness = trust / (1 + (spread / noise_hu.square()).square().square())

    proportions = torch.lerp(fractions, fine(cells), flatness).add_(fine(change)).clamp_(min=1e-12)
    ceiling = densest_level(proportions, material_hu)
    level = torch.lerp(matched_level(fractions, scan, material_hu, ceiling), smooth, flatness)
    return mix_to_level(proportions, level.minimum(ceiling), material_hu)


def _regional_pair(measured: Tensor, explained: Tensor, metal_hu: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's pair as its whole region measures it, and that region's number of cells."""
    is_metal = _level(measured) > metal_hu
    values = torch.cat([torch.where(is_metal, explained, measured), torch.ones_like(is_metal)], 1)
    level, difference = _level(values), _difference(explained)
    for _ in range(2):  # The second round has a guide with far less noise.
        guide = torch.cat([level / SAME_REGION_HU[0], difference / SAME_REGION_HU[1]], dim=1)
        total, size = _regional_sums(values, guide).split(2, dim=1)
        regional = total / size
        level, difference = _level(regional), _difference(regional)
    return regional, size


def _regional_sums(values: Tensor, guide: Tensor) -> Tensor:
    """Sum over nearby cells whose `guide` is within about 1: down the columns, then along rows."""
    for _ in range(2):
        near, near_guide = (
            functional.pad(x, [0, 0, REACH_CELLS, REACH_CELLS]).unfold(2, x.shape[2], 1).mT
            for x in (values, guide)
        )
        distance = (near_guide - guide[:, :, None]).square_().sum(dim=1, keepdim=True)
        values = (near * distance.clamp_(max=60).mul_(-0.5).exp_()).sum(dim=2)
        values, guide = values.mT.contiguous(), guide.mT.contiguous()
    return values


def _host(cells: Tensor, pair_hu: Tensor) -> Tensor:
    """The slice's median soft tissue (1, 2, 1, 1), less its enhancement.

    Without it, two energies cannot tell bone in a light host from a little iodine in a denser one.
    """
    tissue = water_like(pair_hu).view(1, 2, 1, 1)
    level, slope = _level(cells), dense_slope(pair_hu)
    native = level - _difference(cells - tissue).relu() / slope.clamp(min=0.5)
    is_host = (native > HOST_HU[0]) & (level < HOST_HU[1])
    if is_host.sum() < FEWEST_HOST_CELLS:
        return tissue
    host_hu = native[is_host].median()
    # Water has no difference between the energies.
    likeness = (host_hu / _level(tissue).clamp(min=20)).clamp(0, 1)
    return _pair(host_hu, likeness * _difference(tissue))


def _composition(cells: Tensor, host: Tensor, pair_hu: Tensor) -> Tensor:
    """Direct inversion, which mixes bone and iodine only where no host explains one alone."""
    centre, corners = pair_hu.mean(dim=1).abs().argmin(), pair_hu.clone()
    corners[centre] = host.flatten()
    excess, difference = _level(cells - host), _difference(cells - host)
    tolerance, misfit = SLOPE_TOLERANCE * excess.relu(), torch.full_like(excess, torch.inf)
    for low, high in corners - corners[centre]:
        if low + high > 0:  # A dense material draws what lies near its line onto it.
            off = difference - excess * 2 * (low - high) / (low + high)
            pull = off.sign() * torch.minimum(off.abs(), (3 * tolerance - off.abs()).relu() / 2)
            cells, misfit = cells - _pair(0.0, pull), misfit.minimum((off - pull).abs())
    in_host = direct_inversion(cells, corners.cpu())
    share = in_host[:, centre, None].clone()
    in_host[:, centre] = 0
    in_host += share * direct_inversion(host, pair_hu.cpu())
    return torch.lerp(in_host, direct_inversion(cells, pair_hu.cpu()), _ramp(misfit, MISFIT_HU))


def _ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def _level(pair: Tensor) -> Tensor:
    return (pair[:, :1] + pair[:, 1:2]) / 2


def _difference(pair: Tensor) -> Tensor:
    return pair[:, :1] - pair[:, 1:2]


def _pair(level: Tensor | float, difference: Tensor) -> Tensor:
    return torch.cat([level + difference / 2, level - difference / 2], dim=1)
