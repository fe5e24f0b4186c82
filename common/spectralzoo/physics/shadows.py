"""A lesion's shadow in the raw data: the views that see it, and the rays that pass through it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.physics.cone_beam import box_corners
from spectralzoo.physics.helix import Doubles, Geometry, Indices
from spectralzoo.physics.projection import Floats

#: The shortest step along a ray, in voxels.
_STEP = 0.35


@dataclass(frozen=True, eq=False)
class Lesion:
    """A mask cut to its bounding box, with the 4 x 4 from its indices to patient millimetres.

    Its surface lies where the mask, interpolated linearly, is one half.
    """

    voxels: NDArray[np.bool_]
    index_to_lps: Doubles

    @property
    def centre(self) -> Doubles:
        """The centroid, in DICOM patient millimetres."""
        return self._in_patient(np.array(ndimage.center_of_mass(self.voxels)))

    @property
    def volume_ml(self) -> float:
        return float(self.voxels.sum() * abs(np.linalg.det(self.index_to_lps))) / 1000

    def views(self, geometry: Geometry) -> range:
        """From the first view in which the bounding box meets the detector, to the last."""
        low, high = self._footprints(geometry)
        (seen,) = np.nonzero((low < high).all(axis=1))
        return range(seen[0], seen[-1] + 1) if len(seen) else range(0)

    def shadow(self, geometry: Geometry) -> NDArray[np.uint8]:
        """1 for each (view, row, channel) whose ray passes through the lesion."""
        detector, count = geometry.detector, len(geometry)
        shadow = np.zeros((count, detector.rows, detector.channels), np.uint8)
        low, high = self._footprints(geometry)
        width = max(int((high - low)[:, 1].max()), 1)
        channels = np.minimum(low[:, 1:] + np.arange(width), detector.channels - 1)
        places, heights = geometry.elements(channels, np.arange(detector.rows)[None])
        to_index = geometry.to_index(self.index_to_lps)
        to_index[:3, 3] += 1  # The fields have a border.
        _cast(*self._fields, to_index, geometry.sources, places, heights, low, high, shadow)

        # A lesion that is smaller than an element can slip between the rays.
        inner = np.unravel_index(self._fields[1][1:-1, 1:-1, 1:-1].argmin(), self.voxels.shape)
        landing = geometry.landing(geometry.in_scanner(self._in_patient(np.array([inner], float))))
        row, channel = np.rint(landing).astype(int)[..., 0]
        on = (row >= 0) & (row < detector.rows) & (channel >= 0) & (channel < detector.channels)
        shadow[on, row[on], channel[on]] = 1
        return shadow

    @cached_property
    def _fields(self) -> tuple[Floats, Floats]:
        """The mask with a border, and each voxel's signed distance from it, in voxels."""
        padded = np.pad(self.voxels, 1)
        distance = ndimage.distance_transform_edt(~padded) - ndimage.distance_transform_edt(padded)
        return padded.astype(np.float32), distance.astype(np.float32)

    def _in_patient(self, indices: Doubles) -> Doubles:
        return indices @ self.index_to_lps[:3, :3].T + self.index_to_lps[:3, 3]

    def _footprints(self, geometry: Geometry) -> tuple[Indices, Indices]:
        """In each view, the first (row, channel) behind the box and the one after the last."""
        corners = box_corners(self.voxels.shape, self.index_to_lps, margin=1)
        landing = np.stack(geometry.landing(geometry.in_scanner(corners)), axis=-1)
        size = (geometry.detector.rows, geometry.detector.channels)
        low, high = np.floor(landing.min(axis=1)), np.ceil(landing.max(axis=1)) + 1
        return np.clip(low, 0, size).astype(np.intp), np.clip(high, 0, size).astype(np.intp)


@njit(cache=True, fastmath=True, parallel=True)
def _cast(
    mask: Floats,
    distance: Floats,
    to_index: Doubles,
    sources: Doubles,
    places: Doubles,
    heights: Doubles,
    low: Indices,
    high: Indices,
    shadow: NDArray[np.uint8],
) -> None:
    for view in prange(len(sources)):
        start, ray = np.empty(3), np.empty(3)
        x, y, z = sources[view]
        for axis in range(3):
            turn = to_index[axis]
            start[axis] = turn[0] * x + turn[1] * y + turn[2] * z + turn[3]
        for row in range(low[view, 0], high[view, 0]):
            for offset in range(high[view, 1] - low[view, 1]):
                dx, dy = places[view, offset, 0] - x, places[view, offset, 1] - y
                dz = heights[view, row] - z
                for axis in range(3):
                    ray[axis] = (
                        to_index[axis, 0] * dx + to_index[axis, 1] * dy + to_index[axis, 2] * dz
                    )
                shadow[view, row, low[view, 1] + offset] = _meets(mask, distance, start, ray)


@njit(cache=True, fastmath=True, inline="always")
def _meets(mask: Floats, distance: Floats, start: Doubles, ray: Doubles) -> bool:
    """Whether `start + t * ray` is in the lesion for a t in [0, 1]. Empty space is leapt over."""
    t, leave = 0.0, 1.0
    for axis in range(3):
        pace = ray[axis] if abs(ray[axis]) > 1e-9 else 1e-9
        one, other = (0.25 - start[axis]) / pace, (mask.shape[axis] - 1.25 - start[axis]) / pace
        t, leave = max(t, min(one, other)), min(leave, max(one, other))
    per_voxel = 1 / np.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
    while t < leave:
        u, v, w = start[0] + t * ray[0], start[1] + t * ray[1], start[2] + t * ray[2]
        # The point, and the surface, are each at most 0.87 from a voxel's centre.
        clear = distance[int(u + 0.5), int(v + 0.5), int(w + 0.5)] - 1.74
        if clear < 0 and _interpolated(mask, u, v, w) >= 0.5:
            return True
        t += max(clear, _STEP) * per_voxel
    return False


@njit(cache=True, fastmath=True, inline="always")
def _interpolated(values: Floats, u: float, v: float, w: float) -> float:
    i, j, k = int(u), int(v), int(w)
    total = 0.0
    for di in range(2):
        for dj in range(2):
            line = values[i + di, j + dj, k] * (k + 1 - w) + values[i + di, j + dj, k + 1] * (w - k)
            total += line * (1 - abs(u - i - di)) * (1 - abs(v - j - dj))
    return total
