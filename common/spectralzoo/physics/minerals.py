"""Rock-forming minerals, and what each shows in the energy bins of a micro-CT scanner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spectralzoo.physics.materials import Material

Bins = Sequence[Sequence[float]]
"""The lower and upper edge of each energy bin, in keV."""

PORE = "pore"
VOID_NAMES = (PORE, "pores", "air", "void")

#: Formula, and density in g/mL.
MINERALS = {
    "albite": ("NaAlSi3O8", 2.62),
    "anhydrite": ("CaSO4", 2.97),
    "barite": ("BaSO4", 4.48),
    "calcite": ("CaCO3", 2.71),
    "dolomite": ("CaMg(CO3)2", 2.84),
    "halite": ("NaCl", 2.17),
    "hematite": ("Fe2O3", 5.26),
    "kaolinite": ("Al2Si2O5(OH)4", 2.60),
    "orthoclase": ("KAlSi3O8", 2.56),
    "pyrite": ("FeS2", 5.01),
    "quartz": ("SiO2", 2.65),
    "siderite": ("FeCO3", 3.87),
}


@dataclass(frozen=True, eq=False)
class BinBasis:
    """Materials and their values in each bin.

    Attributes:
        materials: The names, in the order of the maps. A void, if there is one, comes first.
        values: (materials, bins): in 1/cm, or in a scanner's grey values if measured.
        composition: Of every material but the void; empty if the values are measured.
        bins_kev: The bins at whose middles the compositions were looked up.
    """

    materials: tuple[str, ...]
    values: NDArray[np.float64]
    composition: Mapping[str, Material] = field(default_factory=dict)
    bins_kev: Bins = ()

    @classmethod
    def tabulated(cls, composition: Mapping[str, Material], bins_kev: Bins) -> BinBasis:
        """Empty pores and these minerals, the least attenuating first."""
        middles_kev = np.mean(bins_kev, axis=1)
        mu = {name: mineral.mu_per_cm(middles_kev) for name, mineral in composition.items()}
        names = sorted(mu, key=lambda name: mu[name].sum())
        values = np.array([np.zeros(len(middles_kev)), *(mu[name] for name in names)])
        return cls((PORE, *names), values, {name: composition[name] for name in names}, bins_kev)

    @classmethod
    def measured(cls, values: Mapping[str, Sequence[float]]) -> BinBasis:
        """Materials as one scanner shows them: the void, and then the least attenuating first."""
        names = sorted(values, key=lambda name: (name not in VOID_NAMES, sum(values[name])))
        return cls(tuple(names), np.array([values[name] for name in names], dtype=np.float64))

    @property
    def bins(self) -> int:
        return self.values.shape[1]

    @property
    def is_measured(self) -> bool:
        return not self.composition

    @property
    def has_void(self) -> bool:
        return self.materials[0] in VOID_NAMES

    @property
    def contrast(self) -> NDArray[np.float64]:
        """How far the second material lies above the first in each bin, (bins,)."""
        return self.values[1] - self.values[0]


def mineral(name: str) -> Material:
    """One of `MINERALS`."""
    return Material.from_formula(*MINERALS[name])


@dataclass(frozen=True)
class GreyScale:
    """``gain * value + offset`` for each bin, which turns one scanner's values into another's.

    Attributes:
        void: What empty space comes out as.
        misfit: The largest relative error that remains for any mineral in any bin.
    """

    gain: NDArray[np.float64]
    offset: NDArray[np.float64]
    void: NDArray[np.float64]
    misfit: float

    @classmethod
    def between(cls, source: NDArray[np.float64], target: NDArray[np.float64]) -> GreyScale:
        """Fit it to the same materials' values (materials, bins), the void first.

        The void is matched exactly. Light minerals weigh most: porosity rests on them, and beam
        hardening lowers the dense ones' values.
        """
        above_void = target[1:] - target[0]
        ratios = (source[1:] - source[0]) / above_void
        gain = 1 / np.average(ratios, axis=0, weights=above_void**-2.0)
        misfit = float(np.abs(gain * ratios - 1).max())
        return cls(gain, target[0] - gain * source[0], target[0], misfit)
