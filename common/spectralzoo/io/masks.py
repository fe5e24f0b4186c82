"""A lesion's mask from a NIfTI, NRRD or MHA file."""

from pathlib import Path

import numpy as np

from spectralzoo.io.errors import InputError
from spectralzoo.io.volume_headers import read_volume_header, volume_suffix
from spectralzoo.io.volumes import _planes
from spectralzoo.physics.shadows import Lesion


def read_mask(path: Path) -> Lesion:
    """The voxels of at least one half, cut to their bounding box. The file is streamed."""
    if not volume_suffix(path):
        raise InputError(f"{path}: is not a mask file; give one as NIfTI, NRRD or MHA.")
    header = read_volume_header(path)
    header.grid.check(path)
    packed, extents = {}, [np.zeros(size, bool) for size in header.grid.shape]
    for index, plane in enumerate(_planes(header)):
        if plane.min() < -0.5:
            raise InputError(
                f"{path}: holds negative values, as a CT does; give a mask of 0 and 1."
            )
        inside = plane >= 0.5
        if inside.any():
            packed[index] = np.packbits(inside, axis=1)
            extents[0][index] = True
            extents[1] |= inside.any(axis=1)
            extents[2] |= inside.any(axis=0)
    if not packed:
        raise InputError(f"{path}: the mask is empty; mark the lesion with 1.")

    low, high = np.array([np.flatnonzero(extent)[[0, -1]] for extent in extents]).T
    voxels = np.zeros(high + 1 - low, bool)
    for index, bits in packed.items():
        voxels[index - low[0]] = np.unpackbits(bits[low[1] : high[1] + 1], axis=1)[
            :, low[2] : high[2] + 1
        ]
    affine = header.grid.index_to_lps.copy()
    affine[:3, 3] += affine[:3, :3] @ low
    return Lesion(voxels, affine)
