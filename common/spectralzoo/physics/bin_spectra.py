"""A micro-focus tube's spectrum, as an ideal photon-counting detector sorts it into bins."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.physics.minerals import Bins

STORED_KVP = 70
STORED_SPECTRUM = Path(__file__).parent / "spectrum_files" / "tungsten_70kvp.csv"
ANODE_DEGREES = 12
ALUMINIUM_MM = 1.0

Array = NDArray[np.float64]


def bin_spectra(bins_kev: Bins, kvp: float = STORED_KVP) -> tuple[Array, Array]:
    """Energies in keV (energies,), and each one's share of all counts by bin (bins, energies).

    Raises:
        ImportError: The voltage is not the stored one, and SpekPy is not installed.
        ValueError: A bin gets no photons.
    """
    if kvp == STORED_KVP:
        energy_kev, photons = np.loadtxt(STORED_SPECTRUM, delimiter=",", unpack=True)
    else:
        energy_kev, photons = tube_spectrum(kvp)
    counts = np.array([photons * (energy_kev >= lo) * (energy_kev < hi) for lo, hi in bins_kev])
    if not counts.any(axis=1).all():
        raise ValueError(f"a bin gets no photons at {kvp:g} kVp")
    is_counted = counts.any(axis=0)
    return energy_kev[is_counted], counts[:, is_counted] / counts.sum()


def tube_spectrum(kvp: float) -> tuple[Array, Array]:
    """SpekPy's filtered tungsten spectrum in steps of 1 keV: energies, and shares of photons."""
    import spekpy

    tube = spekpy.Spek(kvp=kvp, th=ANODE_DEGREES, dk=1).filter("Al", ALUMINIUM_MM)
    energy_kev, fluence = tube.get_spectrum()
    return energy_kev, fluence / fluence.sum()
