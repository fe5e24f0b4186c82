"""The maps that the patient bundles write, and what their readers must be told."""

from collections.abc import Sequence

from spectralzoo.io.maps import MapSpec
from spectralzoo.physics.bases import Basis
from spectralzoo.reports.preview import Panel
from spectralzoo.workflows.maps import MapSet

_SOFT_TISSUE_HU = (-160, 240)
_SCAN = [Panel("scan (HU)", _SOFT_TISSUE_HU)]
_PAIR = [Panel(f"{name} energy (HU)", _SOFT_TISSUE_HU) for name in ("low", "high")]
_ESTIMATE = "An estimate from one energy and the anatomy, not a measurement. For research only."
_MEASURED = "From a measured dual-energy pair. For research only."
_LEAN_TISSUE = "Muscle stands for all lean tissue, organs and blood included."
# Spongy bone and enhanced organs hold small fractions, which a scale up to 1 would hide.
_BONE_SCALE, _IODINE_SCALE_MG_ML = 0.4, 8.0


def material_maps(basis: Basis, derived: Sequence[str] = (), paired: bool = False) -> MapSet:
    """One volume fraction for each of the basis's materials, and then the derived maps."""
    maps = [_fraction(name, basis, not paired) for name in basis.materials]
    maps += [_derived(name, not paired) for name in derived]
    caveats = [_MEASURED if paired else _ESTIMATE, *[_LEAN_TISSUE] * ("muscle" in basis.materials)]
    panels = [*(_PAIR if paired else _SCAN), *(panel for _, panel in maps)]
    return MapSet([spec for spec, _ in maps], panels, caveats)


def estimated_pair() -> MapSet:
    """A generated dual-energy pair, in HU."""
    specs = [
        MapSpec("low", "HU", "low, 100 kVp", estimated=True, parametric=False),
        MapSpec("high", "HU", "high, Sn140 kVp", estimated=True, parametric=False),
    ]
    panels = [Panel(f"{spec.description} (HU)", _SOFT_TISSUE_HU) for spec in specs]
    return MapSet(specs, [*_SCAN, *panels], [_ESTIMATE])


def _fraction(name: str, basis: Basis, estimated: bool) -> tuple[MapSpec, Panel]:
    label = "muscle (all lean tissue)" if name == "muscle" else name
    spec = MapSpec(name, "fraction", f"{label} fraction", estimated)
    top = _BONE_SCALE if name == "bone" else 1.0
    if mg_ml := basis.iodine_mg_ml.get(name):
        top = min(round(_IODINE_SCALE_MG_ML / mg_ml, 2), 1)
    return spec, Panel(spec.description, (0, top), "magma")


def _derived(name: str, estimated: bool) -> tuple[MapSpec, Panel]:
    if name == "iodine_mg_ml":
        spec = MapSpec(name, "mg/mL", "iodine concentration", estimated)
        return spec, Panel("iodine (mg/mL)", (0, 2 * _IODINE_SCALE_MG_ML), "magma")
    if name == "residual":
        spec = MapSpec(name, "HU", "what the basis cannot explain", estimated)
        return spec, Panel("residual (HU)", (0, 50), "magma")
    label = "virtual non-contrast" if name == "vnc" else f"{name.removeprefix('vmi')} keV"
    return MapSpec(name, "HU", label, estimated), Panel(f"{label} (HU)", _SOFT_TISSUE_HU)
