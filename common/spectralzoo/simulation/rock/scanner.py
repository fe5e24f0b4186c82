"""A photon-counting micro-CT scanner with the paper's geometry."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from spectralzoo.physics.bin_spectra import STORED_KVP, bin_spectra
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.physics.projection import FanBeam, project, reconstruct
from spectralzoo.simulation.rock.phantoms import FINE, Labels, fractions_of

Floats = NDArray[np.float32]

PHOTONS = 300_000
"""Counts in all bins together, for one detector element and view, with no sample in the beam."""

# Rays through each detector element, and voxels along each pixel, in the projection.
_OVERSAMPLING = 2
# Measured values have no unit, so the lightest mineral is taken to absorb about as quartz does.
_TYPICAL_MU_PER_CM = 2.0


@dataclass(frozen=True)
class RockScan:
    """One slice's scan, in parts from which other doses and corrections can be mixed.

    Attributes:
        fractions: The truth, (materials, rows, columns).
        blurred: The same after projection and back-projection; mixed, a scan with no hardening.
        hardened: The scan without noise, (bins, rows, columns), in the unit of the basis.
        noise: What counting photons adds to it.
    """

    fractions: Floats
    blurred: Floats
    hardened: Floats
    noise: Floats


class MicroCT:
    """Polychromatic fan-beam projection, photon noise and filtered back-projection.

    The paper gives no distance to the detector. At 200 mm from the source, the field of view is
    10 mm. A basis of measured values has no spectrum, and so no hardening.

    Args:
        size: The number of detector elements, of views, and of pixels along the image's side.
    """

    def __init__(
        self, basis: BinBasis, kvp: float = STORED_KVP, photons: float = PHOTONS, size: int = 256
    ) -> None:
        self.basis, self.size = basis, size
        self.geometry = FanBeam(source_mm=100, detector_mm=200, width_mm=20, bins=size, views=size)
        if basis.is_measured:
            self._unit = basis.contrast / _TYPICAL_MU_PER_CM
            self.mu_per_cm = (basis.values[1:] - basis.values[0]) / self._unit
            shares = np.eye(basis.bins) / basis.bins
        else:
            self._unit = np.ones(basis.bins)
            energy_kev, shares = bin_spectra(basis.bins_kev, kvp)
            self.mu_per_cm = np.array([m.mu_per_cm(energy_kev) for m in basis.composition.values()])
        self.counts = photons * shares

    def scan(
        self, phantoms: list[Labels], rng: np.random.Generator, scales: list[float] | None = None
    ) -> list[RockScan]:
        """Scan several slices, which is faster than one by one.

        Args:
            scales: How many times larger each sample and its field of view are than the paper's.
        """
        materials, bins = self.basis.values.shape
        pixel_mm = self.geometry.centre_bin_mm
        voxels = np.stack([fractions_of(p, materials, FINE // _OVERSAMPLING)[1:] for p in phantoms])
        rays = replace(self.geometry, bins=_OVERSAMPLING * self.size)
        paths_cm = project(voxels, pixel_mm / _OVERSAMPLING, rays) / 10
        sinograms = [
            np.concatenate([_binned(paths), self._measure(scale * paths, rng) / scale])
            for paths, scale in zip(paths_cm, scales or [1.0] * len(phantoms), strict=True)
        ]
        images = 10 * reconstruct(np.stack(sinograms), self.geometry, self.size, pixel_mm)
        offsets = np.arange(self.size) - (self.size - 1) / 2
        images *= np.hypot(offsets[:, None], offsets) < self.size / 2 - 1  # The field of view.
        unit, void = (row.astype(np.float32)[:, None, None] for row in (self._unit, self.void))
        return [
            RockScan(
                fractions_of(labels, materials),
                np.concatenate([1 - minerals.sum(axis=0, keepdims=True), minerals]),
                hardened * unit + void,
                noise * unit,
            )
            for labels, minerals, hardened, noise in zip(
                phantoms, *np.split(images, [materials - 1, -bins], axis=1), strict=True
            )
        ]

    @property
    def void(self) -> NDArray[np.float64]:
        """What air shows in each bin."""
        return self.basis.values[0]

    def _measure(self, paths_cm: Floats, rng: np.random.Generator) -> Floats:
        """Each bin's line integrals without noise, and then each bin's noise."""
        transmitted = np.exp(-np.tensordot(self.mu_per_cm.T.astype(np.float32), paths_cm, 1))
        expected = _binned(np.tensordot(self.counts.astype(np.float32), transmitted, 1))
        open_beam = self.counts.sum(axis=1)[:, None, None]
        clean, noisy = (
            np.log(open_beam / np.maximum(counts, 0.5))
            for counts in (expected, rng.poisson(expected))
        )
        return np.concatenate([clean, noisy - clean], dtype=np.float32)


def _binned(rays: Floats) -> Floats:
    """The mean over each detector element's rays."""
    parts = (rays[..., first::_OVERSAMPLING] for first in range(_OVERSAMPLING))
    return np.mean(list(parts), axis=0)
