"""Round regions of interest, given in patient coordinates, as pixels of a volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Disc:
    """The pixels of one slice whose centres lie within a radius of a point."""

    slice_index: int
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]


def locate_disc(
    centre_mm: Sequence[float],
    radius_mm: float,
    index_to_lps: NDArray[np.float64],
    shape: Sequence[int],
) -> Disc:
    """Lay a disc in the plane of the slice nearest to its centre.

    A disc that is too small to hold a pixel's centre gets the nearest pixel.

    Args:
        centre_mm: (x, y, z) in DICOM patient coordinates.
        radius_mm: The disc's radius.
        index_to_lps: The 4 x 4 matrix from (slice, row, column, 1) to those coordinates.
        shape: The volume's (slices, rows, columns).

    Raises:
        ValueError: If the centre lies outside the volume.
    """
    axes, origin = index_to_lps[:3, :3], index_to_lps[:3, 3]
    slice_index = round(np.linalg.solve(axes, centre_mm - origin)[0])
    # Straight onto the plane: under gantry tilt the slice axis is not the plane's normal.
    in_plane = axes[:, 1:]
    centre = np.linalg.lstsq(in_plane, centre_mm - origin - slice_index * axes[:, 0])[0]
    nearest = (slice_index, round(centre[0]), round(centre[1]))
    if not all(0 <= index < size for index, size in zip(nearest, shape, strict=True)):
        raise ValueError(f"({', '.join(f'{mm:g}' for mm in centre_mm)}) mm lies outside the scan")

    rows, columns = np.ogrid[: shape[1], : shape[2]]
    row_mm, column_mm = np.linalg.norm(in_plane, axis=0)
    inside = np.hypot((rows - centre[0]) * row_mm, (columns - centre[1]) * column_mm) <= radius_mm
    inside[nearest[1:]] = True
    return Disc(slice_index, *np.nonzero(inside))
