"""Where a row of a table says that its lesion lies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.masks import read_mask
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import Row
from spectralzoo.physics.shadows import Lesion

POSITION = ("x_mm", "y_mm", "z_mm")

_WIDEST_CROP_MM = 150.0


@dataclass(frozen=True, eq=False)
class _PointedAt(Lesion):
    """A mask whose centre is stated."""

    position: NDArray[np.float64]

    @property
    def centre(self) -> NDArray[np.float64]:
        return self.position


def is_crop(scan: Scan) -> bool:
    """Whether the image was cut out about a lesion, being too narrow for a whole body."""
    return bool(np.multiply(scan.shape[1:], scan.pixel_mm).max() < _WIDEST_CROP_MM)


def locates_lesion(row: Row) -> bool:
    """Whether the row has a mask or any part of a position."""
    return any(row.stated(column) for column in (*POSITION, "mask"))


def lesion_position(row: Row) -> NDArray[np.float64] | None:
    """The row's ``x_mm, y_mm, z_mm``, or else its mask's centroid, in DICOM patient coordinates."""
    position = _stated_position(row)
    if position is None and row.stated("mask"):
        return read_mask(row.path("mask")).centre
    return position


def masked_lesion(row: Row) -> Lesion:
    """The row's mask, whose centre is `lesion_position`."""
    mask, position = read_mask(row.path("mask")), _stated_position(row)
    return mask if position is None else _PointedAt(mask.voxels, mask.index_to_lps, position)


def _stated_position(row: Row) -> NDArray[np.float64] | None:
    if not any(row.stated(column) for column in POSITION):
        return None
    for column in POSITION:
        if not row.stated(column):
            raise row.error(column, f"is missing; a position needs {', '.join(POSITION)}")
    return np.array([row.number(column) for column in POSITION])
