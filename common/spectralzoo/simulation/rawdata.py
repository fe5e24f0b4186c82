"""Helical raw data simulated from a CT image, at one energy, with photon noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spectralzoo.physics.cone_beam import Volume, box_corners, project
from spectralzoo.physics.helix import Geometry, Helix, Indices
from spectralzoo.physics.projection import Floats

WATER_PER_MM = 0.02


def attenuation(hu: Floats) -> Floats:
    """Attenuation per mm from HU. Nothing is thinner than air."""
    return np.maximum(hu + np.float32(1000), 0) * np.float32(WATER_PER_MM / 1000)


def helix_around(volume: Volume, scanner: Helix) -> Helix:
    """The scan of a whole volume, about the axis through its centre."""
    corners = box_corners(volume.values.shape, volume.index_to_lps, margin=0.5)
    x, y, _ = corners.mean(axis=0).tolist()
    return replace(scanner, axis_x_mm=x, axis_y_mm=y).covering(
        corners[:, 2].min(), corners[:, 2].max()
    )


@dataclass(frozen=True)
class SimulatedRawData:
    """Projects only what is read.

    Attributes:
        volumes: Attenuation per mm. They add up, and each has a grid of its own.
        photons: What reaches one element in one view through air; 0 for no noise.
    """

    volumes: Sequence[Volume]
    geometry: Geometry
    photons: float = 0
    seed: int = 0

    def read(self, views: Indices) -> Floats:
        """Whole views, (views, rows, channels)."""
        detector = self.geometry.detector
        rows, channels = (
            np.tile(np.arange(count), (len(views), 1))
            for count in (detector.rows, detector.channels)
        )
        return self.read_elements(views, rows, channels)

    def read_elements(self, views: Indices, rows: Indices, channels: Indices) -> Floats:
        """`rows` (views, m) by `channels` (views, n) of each view, as (views, m, n)."""
        first, *others = self.volumes
        integrals = project(first, self.geometry[views], rows, channels)
        for volume in others:
            integrals += project(volume, self.geometry[views], rows, channels)
        if self.photons:
            rng = np.random.default_rng([self.seed, int(views[0])])
            counts = rng.poisson(self.photons * np.exp(-integrals))
            # A ray that no photon survives reads as half of one, which keeps it finite.
            integrals = np.log(self.photons / np.maximum(counts, 0.5)).astype(np.float32)
        return integrals
