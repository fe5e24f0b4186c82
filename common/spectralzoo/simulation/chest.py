"""A nodule's crop set into the lung of a procedural chest, so that it can be projected.

Crops are often cut to the nodule's size, which then gives a label away. So a disc of one size is
taken from every crop, mirrored where the crop is too narrow, and never thinner than a set slab.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from spectralzoo.physics.cone_beam import Volume, box_corners
from spectralzoo.physics.helix import Doubles, Indices
from spectralzoo.physics.projection import Floats
from spectralzoo.simulation.rawdata import attenuation
from spectralzoo.simulation.torso import CHEST_ENDS, Torso

CHESTS = 16

#: The crop counts in full up to the first radius, and has faded into the chest by the second.
DISC_MM = (14.0, 18.0)
#: A crop that ends within this distance of the centre has its last slice repeated up to it.
SLAB_MM = 3.0

_CHEST_SIZE, _CHEST_PIXEL_MM, _CHEST_SLICE_MM = 272, 1.5, 5.0
_CHEST_LENGTH_MM = 260
_DISC_VOXEL_MM = 0.6
_CLEAR_OF_WALL_MM = 6


def set_into_chest(
    crop: Volume, centre: Doubles, reach_mm: float, rng: np.random.Generator
) -> tuple[Volume, Volume]:
    """A chest whose lung holds the point `centre`, and what must be added to it to show the crop.

    Args:
        crop: Attenuation per mm.
        centre: The nodule's centre, in DICOM patient millimetres.
        reach_mm: How far the two volumes extend from it along z.
    """
    values, lung = _chest(int(rng.integers(CHESTS)), int(np.ceil(reach_mm / _CHEST_SLICE_MM)))
    site = [*lung[rng.integers(len(lung))], values.shape[2] // 2]
    chest = Volume(values, _grid([_CHEST_PIXEL_MM] * 2 + [_CHEST_SLICE_MM], site, centre))

    faces = box_corners(crop.values.shape, crop.index_to_lps, margin=0.5)[:, 2] - centre[2]
    below, above = np.clip([-faces.min(), faces.max()], SLAB_MM, max(reach_mm, SLAB_MM))
    half, under, over = np.ceil(np.array([DISC_MM[1], below, above]) / _DISC_VOXEL_MM).astype(int)
    shape = (2 * half + 1, 2 * half + 1, under + over + 1)
    grid = _grid([_DISC_VOXEL_MM] * 3, [half, half, under], centre)
    radius = np.hypot(*np.indices(shape[:2]) - half) * _DISC_VOXEL_MM
    share = np.interp(radius, DISC_MM, (1, 0)).astype(np.float32)[..., None]
    change = share * (_resampled(crop, grid, shape) - _resampled(chest, grid, shape))
    return chest, Volume(np.ascontiguousarray(change), grid)


@lru_cache(maxsize=CHESTS)
def _chest(seed: int, half_slices: int) -> tuple[Floats, Indices]:
    """Attenuation (row, column, slice), and the (row, column) of the middle slice's lung."""
    torso = Torso(seed, enhanced=seed % 2 == 1)
    heights_mm = np.arange(-half_slices, half_slices + 1) * _CHEST_SLICE_MM
    shares = np.clip(0.2 + 0.6 * seed / CHESTS - heights_mm / _CHEST_LENGTH_MM, 0, 0.99)
    slices = [torso.draw(CHEST_ENDS * share, _CHEST_SIZE, _CHEST_PIXEL_MM)[0] for share in shares]
    is_lung = ndimage.binary_fill_holes(np.abs(slices[half_slices] - torso.lung_hu) < 40)
    depth_mm = ndimage.distance_transform_edt(is_lung) * _CHEST_PIXEL_MM
    return attenuation(np.stack(slices, axis=-1)), np.argwhere(depth_mm > _CLEAR_OF_WALL_MM)


def _grid(steps_mm: list[float], index: list[int], position: Doubles) -> Doubles:
    """The affine of an axial (row, column, slice) grid that has `index` at `position`."""
    affine = np.diag([*steps_mm, 1.0])[[1, 0, 2, 3]]
    affine[:3, 3] = position - affine[:3, :3] @ index
    return affine


def _resampled(volume: Volume, grid: Doubles, shape: tuple[int, int, int]) -> Floats:
    """Linear interpolation, with the volume mirrored in its plane and its end slices repeated."""
    to_source = np.linalg.solve(volume.index_to_lps, grid)
    plane = np.indices(shape[:2]).reshape(2, -1).T @ to_source[:2, :2].T + to_source[:2, 3]
    heights = to_source[2, 2] * np.arange(shape[2]) + to_source[2, 3]
    heights = np.clip(heights, 0, volume.values.shape[2] - 1)
    needed = np.arange(int(heights.min()), int(np.ceil(heights.max())) + 1)
    slices = [
        ndimage.map_coordinates(volume.values[..., index], plane.T, order=1, mode="reflect")
        for index in needed
    ]
    weights = np.maximum(1 - np.abs(needed[:, None] - heights), 0).astype(np.float32)
    return (np.stack(slices, axis=-1) @ weights).reshape(shape)
