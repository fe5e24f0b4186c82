"""Bases: the materials whose volume fractions explain a scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from spectralzoo.physics.energies import NETWORK_ENERGIES, Energy
from spectralzoo.physics.materials import Material
from spectralzoo.physics.spectra import Spectrum

BASIS_FOLDER = Path(__file__).parent / "basis_files"
SPECKS = "calcification"
"""The material that fills too few pixels to count in a mean over the image."""

_ENTRY_KEYS = {"formula", "mass_percent", "density_g_ml", "dissolved_mg_ml", "values"}


@dataclass(frozen=True, eq=False)
class Basis:
    """Named materials, each known by its composition, by measured values, or by both.

    Attributes:
        materials: The names, in the order of the maps' channels.
        measured: What one scanner shows, a value for each image. It outranks the composition.
        energies: Those of the measured values, where they are known.
        iodine_mg_ml: The dissolved iodine of each material that has any.
        beam_hardened: Whether the images are the breast phantom's, and no linear mixtures.
        source: The user's file, if it came from one.
    """

    name: str
    materials: tuple[str, ...]
    composition: Mapping[str, Material] = field(default_factory=dict)
    measured: Mapping[str, Sequence[float]] = field(default_factory=dict)
    energies: tuple[Energy, ...] = ()
    iodine_mg_ml: Mapping[str, float] = field(default_factory=dict)
    beam_hardened: bool = False
    source: Path | None = field(default=None, repr=False)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Basis:
        """Build a basis from the content of its YAML file."""
        entries = document["materials"]
        for name, entry in entries.items():
            if unknown := entry.keys() - _ENTRY_KEYS:
                raise ValueError(f"{name} has the unknown key {min(unknown)}")
            if not entry.keys() & {"formula", "mass_percent", "values"}:
                raise ValueError(f"{name} has no formula, mass_percent or values")
        solutes = {name: entry.get("dissolved_mg_ml", {}) for name, entry in entries.items()}
        return cls(
            str(document["name"]),
            tuple(entries),
            {
                name: _material(entry)
                for name, entry in entries.items()
                if entry.keys() & {"formula", "mass_percent"}
            },
            {name: list(map(float, e["values"])) for name, e in entries.items() if "values" in e},
            tuple(Energy.parse(str(name)) for name in document.get("energies", ())),
            {name: float(solute["I"]) for name, solute in solutes.items() if "I" in solute},
            bool(document.get("beam_hardened")),
        )

    def hu(self, spectrum: Spectrum) -> NDArray[np.float64]:
        """Each material's CT number by its composition, shape (materials,)."""
        return np.array([spectrum.hu(self.composition[name]) for name in self.materials])

    def at(self, energies: Sequence[Energy]) -> NDArray[np.float64]:
        """Each material's value in images of these energies, shape (materials, images).

        The energies may be left empty if every material is measured.
        """
        if self.measured and self.energies not in ((), tuple(energies)):
            raise ValueError(
                f"the basis {self.name} was measured at {','.join(map(str, self.energies))}, "
                f"not at {','.join(map(str, energies))}"
            )
        return np.array(
            [
                self.measured.get(name) or [e.spectrum.hu(self.composition[name]) for e in energies]
                for name in self.materials
            ]
        )

    @cached_property
    def pair_hu(self) -> NDArray[np.float64]:
        """CT numbers (materials, 2): as measured, or else at 100 and Sn140 kVp."""
        return self.at(self.energies if self.measured else NETWORK_ENERGIES)

    def low_weight(self, energy: Energy | float) -> float:
        """The ``w`` for which ``w * low + (1 - w) * high`` is nearest to a scan at this energy.

        A number is a tube voltage.
        """
        return _low_weight(self, energy if isinstance(energy, Energy) else Energy(energy))

    def scan_hu(self, energy: Energy | float) -> NDArray[np.float64]:
        """CT numbers in a single-energy scan, as a blend of the pair, shape (materials,)."""
        weight = self.low_weight(energy)
        return self.pair_hu @ np.array([weight, 1 - weight])


def built_in_bases() -> list[str]:
    """The names of the bases that come with the package."""
    return sorted(path.stem for path in BASIS_FOLDER.glob("*.yaml"))


@cache
def load_basis(name: str = "routine") -> Basis:
    """Load one of the bases that come with the package."""
    if name not in built_in_bases():
        raise ValueError(f"there is no basis {name!r}; choose from {', '.join(built_in_bases())}")
    return Basis.from_document(yaml.safe_load((BASIS_FOLDER / f"{name}.yaml").read_bytes()))


@cache
def _low_weight(basis: Basis, energy: Energy) -> float:
    low, high = basis.pair_hu.T
    above_high = basis.hu(energy.spectrum) - high
    return float(above_high @ (low - high) / np.sum((low - high) ** 2))


def _material(entry: Mapping[str, Any]) -> Material:
    density_g_ml = float(entry["density_g_ml"])
    if "formula" in entry:
        material = Material.from_formula(entry["formula"], density_g_ml)
    else:
        material = Material.from_mass_shares(entry["mass_percent"], density_g_ml)
    for element, mg_ml in entry.get("dissolved_mg_ml", {}).items():
        material = material.with_solute(element, float(mg_ml))
    return material
