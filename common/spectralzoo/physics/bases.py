"""Bases: the materials whose volume fractions explain a scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from spectralzoo.physics.materials import Material
from spectralzoo.physics.spectra import Spectrum

BASIS_FOLDER = Path(__file__).parent / "basis_files"


@dataclass(frozen=True)
class Basis:
    """Named materials, in the order of the maps' channels."""

    name: str
    composition: Mapping[str, Material]
    _low_weights: dict[float, float] = field(default_factory=dict, compare=False, repr=False)

    @property
    def materials(self) -> tuple[str, ...]:
        """The materials' names."""
        return tuple(self.composition)

    def hu(self, spectrum: Spectrum) -> NDArray[np.float64]:
        """Each material's CT number under a spectrum, shape (materials,)."""
        return np.array([spectrum.hu(material) for material in self.composition.values()])

    @cached_property
    def pair_hu(self) -> NDArray[np.float64]:
        """CT numbers at the networks' energies, 100 and Sn140 kVp, shape (materials, 2)."""
        low, high = Spectrum.tube(100), Spectrum.tube(140, tin=True)
        return np.stack([self.hu(low), self.hu(high)], axis=1)

    def low_weight(self, kvp: float) -> float:
        """The ``w`` for which ``w * low + (1 - w) * high`` is nearest to a scan at this voltage."""
        if kvp not in self._low_weights:
            low, high = self.pair_hu.T
            above_high = self.hu(Spectrum.tube(kvp)) - high
            self._low_weights[kvp] = float(above_high @ (low - high) / np.sum((low - high) ** 2))
        return self._low_weights[kvp]

    def scan_hu(self, kvp: float) -> NDArray[np.float64]:
        """CT numbers in a single-energy scan, as a blend of the pair, shape (materials,)."""
        weight = self.low_weight(kvp)
        return self.pair_hu @ np.array([weight, 1 - weight])


@cache
def load_basis(name: str = "routine") -> Basis:
    """Load one of the bases that come with the package."""
    known = {path.stem: path for path in BASIS_FOLDER.glob("*.yaml")}
    if name not in known:
        raise ValueError(f"there is no basis {name!r}; choose from {', '.join(sorted(known))}")
    document = yaml.safe_load(known[name].read_bytes())
    materials = {key: _material(entry) for key, entry in document["materials"].items()}
    return Basis(document["name"], materials)


def _material(entry: Mapping[str, Any]) -> Material:
    if "formula" in entry:
        material = Material.from_formula(entry["formula"], entry["density_g_ml"])
    else:
        material = Material.from_mass_shares(entry["mass_percent"], entry["density_g_ml"])
    for element, mg_ml in entry.get("dissolved_mg_ml", {}).items():
        material = material.with_solute(element, mg_ml)
    return material
