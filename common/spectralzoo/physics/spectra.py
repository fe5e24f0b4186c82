"""Effective spectra: the energies at which a CT image measures attenuation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spectralzoo.physics.materials import ALUMINIUM, TIN, WATER, Material

KVP_RANGE = (70, 150)
# A body scanner's anode, flat filter and bow tie, as the aluminium with the same effect.
TUBE_ALUMINIUM_CM = 1.2
TIN_FILTER_CM = 0.04
PATIENT_WATER_CM = 20.0
# K-alpha and K-beta by energy bin, with strengths set to match SpekPy's spectra.
TUNGSTEN_LINES = {58.5: 480.0, 67.5: 150.0}
TUNGSTEN_K_EDGE_KEV = 69.5


@dataclass(frozen=True)
class Spectrum:
    """The share of the detector's signal at each energy; both arrays have shape (energies,)."""

    energy_kev: NDArray[np.float64]
    weight: NDArray[np.float64]

    @classmethod
    def monoenergetic(cls, kev: float) -> "Spectrum":
        """A single energy."""
        return cls(np.array([float(kev)]), np.ones(1))

    @classmethod
    def tube(cls, kvp: float, *, tin: bool = False) -> "Spectrum":
        """A CT tube, seen through a patient by an energy-integrating detector.

        The source follows Kramers' law, with tungsten's K lines on top.
        """
        if not KVP_RANGE[0] <= kvp <= KVP_RANGE[1]:
            raise ValueError(
                f"the tube voltage must be {KVP_RANGE[0]} to {KVP_RANGE[1]} kVp, got {kvp:g}"
            )
        energy_kev = np.arange(15.5, kvp, 1.0)
        optical_depth = TUBE_ALUMINIUM_CM * ALUMINIUM.mu_per_cm(energy_kev)
        optical_depth += PATIENT_WATER_CM * WATER.mu_per_cm(energy_kev)
        if tin:
            optical_depth += TIN_FILTER_CM * TIN.mu_per_cm(energy_kev)
        emitted = kvp - energy_kev
        for line_kev, strength in TUNGSTEN_LINES.items():
            emitted[energy_kev == line_kev] += strength * (kvp / TUNGSTEN_K_EDGE_KEV - 1) ** 1.63
        signal = emitted * np.exp(-optical_depth)
        return cls(energy_kev, signal / signal.sum())

    def mu_per_cm(self, material: Material) -> float:
        """The material's effective linear attenuation, in 1/cm."""
        return float(self.weight @ material.mu_per_cm(self.energy_kev))

    def hu(self, material: Material) -> float:
        """The material's CT number, with water at 0 and a vacuum at -1000."""
        return 1000 * (self.mu_per_cm(material) / self.mu_per_cm(WATER) - 1)
