"""Effective spectra: the energies at which a CT image measures attenuation."""

from collections.abc import Sequence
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
    def monoenergetic(cls, kev: float) -> Spectrum:
        """A single energy."""
        return cls(np.array([float(kev)]), np.ones(1))

    @classmethod
    def tube(cls, kvp: float, *, tin: bool = False) -> Spectrum:
        """A body scanner's tube, seen through a patient."""
        if not KVP_RANGE[0] <= kvp <= KVP_RANGE[1]:
            raise ValueError(
                f"the tube voltage must be {KVP_RANGE[0]} to {KVP_RANGE[1]} kVp, got {kvp:g}"
            )
        filters = [(ALUMINIUM, TUBE_ALUMINIUM_CM), (WATER, PATIENT_WATER_CM)]
        return cls.filtered(kvp, [*filters, (TIN, TIN_FILTER_CM * tin)])

    @classmethod
    def filtered(cls, kvp: float, filters: Sequence[tuple[Material, float]]) -> Spectrum:
        """A tungsten tube behind materials, each so many cm thick, on an integrating detector.

        The source follows Kramers' law, with the K lines on top.
        """
        energy_kev = np.arange(15.5, kvp, 1.0)
        optical_depth = sum(cm * material.mu_per_cm(energy_kev) for material, cm in filters)
        emitted = kvp - energy_kev
        overvoltage = max(kvp / TUNGSTEN_K_EDGE_KEV - 1, 0)
        for line_kev, strength in TUNGSTEN_LINES.items():
            emitted[energy_kev == line_kev] += strength * overvoltage**1.63
        signal = emitted * np.exp(-optical_depth)
        return cls(energy_kev, signal / signal.sum())

    def mu_per_cm(self, material: Material) -> float:
        """The material's effective linear attenuation, in 1/cm."""
        return float(self.weight @ material.mu_per_cm(self.energy_kev))

    def hu(self, material: Material) -> float:
        """The material's CT number, with water at 0 and a vacuum at -1000."""
        return 1000 * (self.mu_per_cm(material) / self.mu_per_cm(WATER) - 1)
