"""Where a row of a table says that its lesion lies."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import Row
from spectralzoo.io.volume_headers import read_volume_header, volume_suffix
from spectralzoo.io.volumes import _planes

POSITION = ("x_mm", "y_mm", "z_mm")


def locates_lesion(row: Row) -> bool:
    """Whether the row has a mask or any part of a position."""
    return any(row.stated(column) for column in (*POSITION, "mask"))


def lesion_position(row: Row) -> NDArray[np.float64] | None:
    """The row's ``x_mm, y_mm, z_mm``, or else its mask's centroid, in DICOM patient coordinates."""
    if any(row.stated(column) for column in POSITION):
        for column in POSITION:
            if not row.stated(column):
                raise row.error(column, f"is missing; a position needs {', '.join(POSITION)}")
        return np.array([row.number(column) for column in POSITION])
    return mask_centroid(row.path("mask")) if row.stated("mask") else None


def mask_centroid(path: Path) -> NDArray[np.float64]:
    """The mean position of the voxels above zero, in DICOM patient millimetres."""
    if not volume_suffix(path):
        raise InputError(f"{path}: is no mask that can be read; give NIfTI, NRRD or MHA.")
    header = read_volume_header(path)
    header.grid.check(path)
    sums = np.zeros(4)
    for index, plane in enumerate(_planes(header)):
        rows, columns = np.nonzero(plane > 0)
        sums += index * len(rows), rows.sum(), columns.sum(), len(rows)
    if not sums[3]:
        raise InputError(f"{path}: the mask is empty; outline the lesion, or give its position.")
    return (header.grid.index_to_lps @ (sums / sums[3]))[:3]
