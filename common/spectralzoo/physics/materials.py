"""Materials and their X-ray attenuation, from the tables in xraydb."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

with warnings.catch_warnings():  # Its import turns on every warning of every library.
    import xraydb


@dataclass(frozen=True)
class Material:
    """A homogeneous material: the mass of each element in one millilitre, in grams."""

    element_g_ml: Mapping[str, float]

    @classmethod
    def from_mass_shares(cls, shares: Mapping[str, float], density_g_ml: float) -> Material:
        """Build a material from each element's share of the mass, in any unit."""
        if density_g_ml <= 0 or not shares or min(shares.values()) < 0:
            raise ValueError(
                f"a material needs a positive density and mass shares, got {density_g_ml} g/mL "
                f"and {dict(shares)}"
            )
        total = sum(shares.values())
        return cls({element: density_g_ml * share / total for element, share in shares.items()})

    @classmethod
    def from_formula(cls, formula: str, density_g_ml: float) -> Material:
        """Build a material from a chemical formula such as ``C5H8O2``."""
        atoms = xraydb.chemparse(formula)
        masses = {element: count * xraydb.atomic_mass(element) for element, count in atoms.items()}
        return cls.from_mass_shares(masses, density_g_ml)

    def with_solute(self, element: str, mg_ml: float) -> Material:
        """Dissolve an element, which is taken to displace no volume."""
        grams = self.element_g_ml.get(element, 0.0) + mg_ml / 1000
        return Material({**self.element_g_ml, element: grams})

    def mu_per_cm(self, energy_kev: ArrayLike) -> NDArray[np.float64]:
        """Linear attenuation in 1/cm, coherent scattering included, shape (energies,)."""
        energy_ev = 1000 * np.atleast_1d(np.asarray(energy_kev, dtype=np.float64))
        parts = [g * xraydb.mu_elam(element, energy_ev) for element, g in self.element_g_ml.items()]
        return np.sum(parts, axis=0)


WATER = Material({"H": 0.111898, "O": 0.888102})
ALUMINIUM = Material({"Al": 2.699})
TIN = Material({"Sn": 7.31})
