"""Limits on input, checked against headers before memory is taken."""

import math
from pathlib import Path

from spectralzoo.io.errors import InputError

MAX_VOXELS = 1024 * 1024 * 8192
MAX_SLICE_PIXELS = 4096 * 4096
MAX_AXIS_LENGTH = 20_000
MAX_FILES = 1_000_000


def check_shape(shape: tuple[int, int, int], source: Path) -> None:
    """Refuse a (slices, rows, columns) shape that is empty or beyond the limits."""
    claim = f"{source}: the header claims {shape[2]:,} x {shape[1]:,} x {shape[0]:,} voxels"
    if min(shape) < 1:
        raise InputError(f"{claim}, which is no image; export the scan again.")
    if (
        max(shape) > MAX_AXIS_LENGTH
        or shape[1] * shape[2] > MAX_SLICE_PIXELS
        or math.prod(shape) > MAX_VOXELS
    ):
        raise InputError(
            f"{claim}, above the limit of {MAX_AXIS_LENGTH:,} along an axis, "
            f"{MAX_SLICE_PIXELS:,} in a slice and {MAX_VOXELS:,} in all; "
            "if the header is right, split the scan."
        )
