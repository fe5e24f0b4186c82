"""The maps that the single-energy bundles write, and what their readers must be told."""

from spectralzoo.io.maps import MapSpec
from spectralzoo.physics.bases import Basis
from spectralzoo.reports.preview import Panel
from spectralzoo.workflows.maps import MapSet

_SOFT_TISSUE_HU = (-160, 240)
_SCAN = Panel("scan (HU)", _SOFT_TISSUE_HU)
_ESTIMATE = "An estimate from one energy and the anatomy, not a measurement. For research only."
_LEAN_TISSUE = "Muscle stands for all lean tissue, organs and blood included."
# Spongy bone and enhanced organs hold small fractions, which a scale up to 1 would hide.
_FULL_SCALE = {"bone": 0.4, "iodine": 0.2}


def estimated_fractions(basis: Basis) -> MapSet:
    """One volume fraction for each of the basis's materials."""
    names = basis.materials
    labels = ["muscle (all lean tissue)" if name == "muscle" else name for name in names]
    specs = [
        MapSpec(name, "fraction", f"{label} fraction", estimated=True)
        for name, label in zip(names, labels, strict=True)
    ]
    panels = [
        Panel(spec.description, (0, _FULL_SCALE.get(spec.name, 1)), "magma") for spec in specs
    ]
    caveats = [_ESTIMATE, _LEAN_TISSUE] if "muscle" in names else [_ESTIMATE]
    return MapSet(specs, [_SCAN, *panels], caveats)


def estimated_pair() -> MapSet:
    """A generated dual-energy pair, in HU."""
    specs = [
        MapSpec("low", "HU", "low, 100 kVp", estimated=True),
        MapSpec("high", "HU", "high, Sn140 kVp", estimated=True),
    ]
    panels = [Panel(f"{spec.description} (HU)", _SOFT_TISSUE_HU) for spec in specs]
    return MapSet(specs, [_SCAN, *panels], [_ESTIMATE])
