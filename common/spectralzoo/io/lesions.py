"""Where a row of a table says that its lesion lies."""

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.masks import read_mask
from spectralzoo.io.tables import Row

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
    return read_mask(row.path("mask")).centre if row.stated("mask") else None
