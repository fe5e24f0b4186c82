"""The part of the raw data that a network reads: the paper's reduction, or a following crop."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.physics.helix import Doubles, Geometry, Indices
from spectralzoo.physics.projection import Floats
from spectralzoo.physics.shadows import Lesion

_VIEWS_AT_ONCE = 32


class RawData(Protocol):
    """Line integrals that are read, or simulated, on demand."""

    @property
    def geometry(self) -> Geometry: ...

    def read(self, views: Indices) -> Floats:
        """Whole views, (views, rows, channels)."""

    def read_elements(self, views: Indices, rows: Indices, channels: Indices) -> Floats:
        """`rows` (views, m) by `channels` (views, n) of each view, as (views, m, n)."""


class WholeViews:
    """`read_elements` for raw data that costs the same however little of a view is wanted."""

    def read(self, views: Indices) -> Floats:
        raise NotImplementedError

    def read_elements(self, views: Indices, rows: Indices, channels: Indices) -> Floats:
        return _taken(self.read(views), rows, channels)


@dataclass(frozen=True)
class Shadow:
    """A lesion's mask as raw data, so that a window can cut it as it cuts the line integrals."""

    lesion: Lesion
    geometry: Geometry

    def read(self, views: Indices) -> Floats:
        return self.lesion.shadow(self.geometry[views]).astype(np.float32)

    def read_elements(self, views: Indices, rows: Indices, channels: Indices) -> Floats:
        return _taken(self.lesion.shadow(self.geometry[views]), rows, channels)


@dataclass(frozen=True, kw_only=True)
class FollowingCrop:
    """A window of fixed size that stays centred on the lesion through half a turn.

    It has the same scale in every view, and its views are evenly spaced as the lesion sees them.
    So it is a small parallel-beam sinogram, wherever the lesion lies and whatever the scanner.

    Attributes:
        views: How many directions the window holds.
        averaged: How many of the scan's views are averaged for each.
        step_mm: From row to row and from channel to channel, at the lesion.
    """

    views: int = 24
    rows: int = 2
    channels: int = 40
    step_mm: float = 1.0
    averaged: int = 4

    def cut(self, rawdata: RawData, lesion: Lesion) -> Floats:
        """Line integrals (views, rows, channels). Of the mask, only the centroid is used."""
        centre = rawdata.geometry.in_scanner(lesion.centre)
        views = self._half_turn(rawdata.geometry, centre)
        geometry = rawdata.geometry[views]
        rows, channels = geometry.landing(self._points(geometry, centre))
        detector = geometry.detector
        row_indices, rows = _span(rows, detector.rows)
        channel_indices, channels = _span(channels, detector.channels)
        patches = rawdata.read_elements(views, row_indices, channel_indices)
        own_view = np.broadcast_to(np.arange(len(views))[:, None], rows.shape)
        window = ndimage.map_coordinates(patches, [own_view, rows, channels], order=1)
        return window.reshape(self.views, self.averaged, self.rows, self.channels).mean(axis=1)

    def _half_turn(self, geometry: Geometry, centre: Doubles) -> Indices:
        """The views about the one in which the source passes the lesion, by rising direction."""
        angles, z, radii = geometry.centres.T
        directions = np.unwrap(
            np.arctan2(centre[0] + radii * np.sin(angles), radii * np.cos(angles) - centre[1])
        )
        if np.ptp(directions) < np.pi:
            raise ValueError("the raw data holds less than half a turn")
        first = directions[np.abs(z - centre[2]).argmin()] - np.pi / 2
        first = np.clip(first, directions.min(), directions.max() - np.pi)
        count = self.views * self.averaged
        order = np.argsort(directions)
        wanted = first + np.pi * (np.arange(count) + 0.5) / count
        views = order[np.rint(np.interp(wanted, directions[order], np.arange(len(z)))).astype(int)]
        places = np.hstack(geometry[views].landing(centre[None])) + 0.5
        if (places < 0).any() or (
            places > (geometry.detector.rows, geometry.detector.channels)
        ).any():
            raise ValueError("the lesion is not on the detector for half a turn")
        return views

    def _points(self, geometry: Geometry, centre: Doubles) -> Doubles:
        """A grid through the lesion that faces the source, (views, rows * channels, 3)."""
        rays = (centre - geometry.sources)[:, :2]
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        sideways = np.c_[-rays[:, 1], rays[:, 0], np.zeros(len(rays))]
        indices = np.indices((self.rows, self.channels)).reshape(2, -1)
        down, across = (indices - indices.mean(axis=1, keepdims=True)) * self.step_mm
        return centre + across[:, None] * sideways[:, None] - np.outer(down, [0, 0, 1])


@dataclass(frozen=True, kw_only=True)
class Reduction:
    """The paper's input: one in eight of the lesion's views, with the detector at half size.

    Attributes:
        views: The common length to which each lesion's run of views is resampled.
        field_of_view_mm: Channels whose rays pass outside this diameter are cut off.
    """

    views: int = 512
    rows: int = 32
    channels: int = 256
    field_of_view_mm: float = 387.0
    every: int = 8

    def cut(self, rawdata: RawData, lesion: Lesion) -> Floats:
        """Line integrals (views, rows, channels)."""
        geometry = rawdata.geometry
        passes_mm = geometry.centres[0, 2] * np.sin(geometry.detector.fan_angles)
        (inside,) = np.nonzero(np.abs(passes_mm) <= self.field_of_view_mm / 2)
        views = np.array(lesion.views(geometry)[:: self.every])
        reduced = []
        for some in np.array_split(views, -(-len(views) // _VIEWS_AT_ONCE)):
            rows = np.tile(np.arange(geometry.detector.rows), (len(some), 1))
            block = rawdata.read_elements(some, rows, np.tile(inside, (len(some), 1)))
            reduced.append(_resized(_resized(block, 1, self.rows), 2, self.channels))
        return _resized(np.concatenate(reduced), 0, self.views)


Window = FollowingCrop | Reduction


def _taken(views: NDArray[np.number], rows: Indices, channels: Indices) -> Floats:
    own_view = np.arange(len(views))[:, None, None]
    return views[own_view, rows[:, :, None], channels[:, None]].astype(np.float32)


def _span(places: Doubles, size: int) -> tuple[Indices, Doubles]:
    """The run of elements around each view's `places`, and those places within the run."""
    places = np.clip(places, 0, size - 1)
    first = np.floor(places.min(axis=1, keepdims=True)).astype(np.intp)
    run = np.arange(int((places - first).max()) + 2)
    return np.minimum(first + run, size - 1), places - first


def _resized(values: Floats, axis: int, size: int) -> Floats:
    """Means over `size` equal intervals of an axis."""
    edges = np.linspace(0, values.shape[axis], size + 1)
    covered = np.clip(edges[:, None] - np.arange(values.shape[axis]), 0, 1)
    shares = (np.diff(covered, axis=0) / edges[1]).astype(np.float32)
    return np.moveaxis(np.tensordot(shares, values, (1, axis)), 0, axis)
