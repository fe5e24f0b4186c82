"""Cone-beam projection by Joseph's method.

All rows of a detector channel share one path across the slices' plane, so it is traced once. Over a
few millimetres of it a ray hardly climbs: whole columns of voxels are summed along that stretch,
which vectorises, and each row then reads the sum at its own height.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from numba import njit, prange
from scipy import ndimage

from spectralzoo.physics.helix import Doubles, Geometry, Indices
from spectralzoo.physics.projection import Floats, trace

#: At the ends of a stretch, the steepest ray is at most this many slices from the height it reads.
_CLIMB_SLICES = 0.1
_LONGEST_STRETCH = 32
_UPRIGHT_TOLERANCE_MM = 0.01


@dataclass(frozen=True, eq=False)
class Volume:
    """Values (row, column, slice) whose slices lie across the patient's z axis, with zero around.

    `index_to_lps` (4 x 4) takes (row, column, slice, 1) to DICOM patient millimetres.
    """

    values: Floats
    index_to_lps: Doubles

    @classmethod
    def upright(cls, values: Floats, index_to_lps: Doubles) -> Volume:
        """A volume from any grid. Only tilted or oblique slices are resampled."""
        steps = index_to_lps[:3, :3]
        drift = np.abs(steps * values.shape)
        if max(*drift[2, :2], *drift[:2, 2]) < _UPRIGHT_TOLERANCE_MM:
            return cls(np.ascontiguousarray(values, dtype=np.float32), index_to_lps)
        corners = box_corners(values.shape, index_to_lps, margin=0.5)
        spacing = np.linalg.norm(steps, axis=0)
        # Finer than the slices, or interpolating twice would blur along z.
        spacing[2] = max(spacing[2] / 2, min(spacing))
        target = np.diag([*spacing, 1.0])[[1, 0, 2, 3]]
        target[:3, 3] = corners.min(axis=0)
        shape = np.ceil(np.ptp(corners, axis=0)[[1, 0, 2]] / spacing).astype(int) + 1
        to_source = np.linalg.solve(index_to_lps, target)
        resampled = ndimage.affine_transform(
            values, to_source, output_shape=shape, output=np.float32, order=1, mode="grid-constant"
        )
        return cls(resampled, target)


def box_corners(shape: tuple[int, ...], affine: Doubles, margin: float = 0.0) -> Doubles:
    """The eight corners (8, 3) of a grid, `margin` voxels beyond its outermost centres."""
    indices = np.array(list(itertools.product(*((-margin, n - 1 + margin) for n in shape))))
    return indices @ affine[:3, :3].T + affine[:3, 3]


def project(volume: Volume, geometry: Geometry, rows: Indices, channels: Indices) -> Floats:
    """Line integrals (views, m, n), in the volume's unit times mm.

    `rows` (views, m) and `channels` (views, n) are the detector's elements to take in each view.
    """
    to_index = geometry.to_index(volume.index_to_lps)
    sources = geometry.sources
    places, heights = geometry.elements(channels, rows)
    source_pixels = sources[:, :2] @ to_index[:2, :2].T + to_index[:2, 3]
    target_pixels = places @ to_index[:2, :2].T + to_index[:2, 3]
    across_mm = np.linalg.norm(places - sources[:, None, :2], axis=-1)
    across_pixels = np.linalg.norm(target_pixels - source_pixels[:, None], axis=-1)
    rises_mm = heights - sources[:, 2:]

    # From the whole detector, so that an element's value does not depend on which others are taken.
    detector = geometry.detector
    slope = max(np.abs(detector.heights_mm).max(), detector.row_mm) / detector.distance_mm
    *pixel_mm, slice_mm = np.linalg.norm(volume.index_to_lps[:3, :3], axis=0)
    steps = 2 * _CLIMB_SLICES * slice_mm / (slope * np.hypot(*pixel_mm))
    sums = _integrate(
        volume.values,
        source_pixels,
        target_pixels,
        sources[:, 2] * to_index[2, 2] + to_index[2, 3],
        (rises_mm * to_index[2, 2]).astype(np.float32),
        4 * int(np.clip(steps / 2, 1, _LONGEST_STRETCH / 2)),
    )
    lengths = np.hypot(
        across_mm[:, None].astype(np.float32), rises_mm[..., None].astype(np.float32)
    )
    lengths /= across_pixels[:, None].astype(np.float32)
    lengths *= sums.transpose(0, 2, 1)
    return lengths


@njit(cache=True, fastmath=True, parallel=True)
def _integrate(
    volume: Floats, sources: Doubles, targets: Doubles, starts: Doubles, rises: Floats, stretch: int
) -> Floats:
    """Sums (views, channels, rows) along the rays, with lengths in pixels across the plane."""
    sums = np.zeros((len(targets), targets.shape[1], rises.shape[1]), np.float32)
    for view in prange(len(sources)):
        _integrate_view(
            volume, sources[view], targets[view], starts[view], rises[view], stretch, sums[view]
        )
    return sums


@njit(cache=True, fastmath=True, error_model="numpy")
def _integrate_view(
    volume: Floats,
    source: Doubles,
    targets: Doubles,
    start: float,
    rises: Floats,
    stretch: int,
    sums: Floats,
) -> None:
    height, width, depth = volume.shape
    voxels = volume.reshape(-1)
    pixels = np.empty(2 * max(height, width) + 4, np.intp)
    weights = np.empty(len(pixels), np.float32)
    column = np.zeros(depth + 3, np.float32)  # Slice k is at k + 1, between slices of air.
    lowest, highest = rises.min(), rises.max()
    at = np.uintp  # Unsigned indices need no test for wrapping, which would stop vectorisation.
    for ray in range(len(targets)):
        count = trace(source, targets[ray], (height, width), pixels, weights)
        if count == 0:
            continue
        pixels[count : count + 3], weights[count : count + 3] = pixels[count - 1], 0
        down, right = targets[ray, 0] - source[0], targets[ray, 1] - source[1]
        for first in range(0, count, stretch):
            last = min(first + stretch, count) - 1
            one, other = divmod(pixels[first], width), divmod(pixels[last], width)
            share = ((one[0] + other[0]) / 2 - source[0]) * down
            share += ((one[1] + other[1]) / 2 - source[1]) * right
            share /= down * down + right * right
            low = max(int(np.floor(start + share * lowest)) - 1, 0)
            high = min(int(np.floor(start + share * highest)) + 3, depth)
            if low >= high or not 0 < share < 1:
                continue
            column[low + 1 : high + 1] = 0
            for entry in range(first, last + 1, 4):
                a, b = at(pixels[entry] * depth), at(pixels[entry + 1] * depth)
                c, d = at(pixels[entry + 2] * depth), at(pixels[entry + 3] * depth)
                wa, wb = weights[entry], weights[entry + 1]
                wc, wd = weights[entry + 2], weights[entry + 3]
                for k in range(at(low), at(high)):
                    near = wa * voxels[a + k] + wb * voxels[b + k]
                    column[k + at(1)] += near + wc * voxels[c + k] + wd * voxels[d + k]
            _add_heights(column, np.float32(start + 1), np.float32(share), rises, sums[ray])


@njit(cache=True, fastmath=True, inline="always")
def _add_heights(
    column: Floats, start: np.float32, share: np.float32, rises: Floats, sums: Floats
) -> None:
    top = np.float32(len(column) - 2)
    for row in range(len(rises)):
        place = min(max(start + share * rises[row], np.float32(0)), top)
        below = np.uint32(place)
        lower, upper = column[below], column[below + np.uint32(1)]
        sums[row] += lower + (place - np.float32(below)) * (upper - lower)
