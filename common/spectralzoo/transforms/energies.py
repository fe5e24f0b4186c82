"""Settle the energies of a scan or a pair, and what the materials look like at them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError
from spectralzoo.physics.bases import Basis, load_basis
from spectralzoo.physics.energies import Energy

ASSUMED_KVP = 120.0


class ResolveEnergiesd(Transform):
    """Settle a slab's ``energies``, and add what follows from them.

    That is ``material_hu`` (materials, images), and the networks' ``low_weight`` and ``pair_hu``.

    Args:
        basis: The materials.
        kvp: The tube voltage of single scans whose files state none.
        energies: Those of a pair, as in ``80kVp,140kVp``. They outrank its headers.
    """

    def __init__(
        self, basis: Basis, kvp: float | None = None, energies: str | Sequence[str] | None = None
    ) -> None:
        if kvp is not None and type(kvp) not in (int, float):
            raise InputError(f"--kvp takes a number, such as 120, not '{kvp}'.")
        if kvp is not None:
            _low_weight(Energy(kvp), source="--kvp")
        self.basis, self.kvp, self.energies = basis, kvp, parse_energies(energies)
        self._settled: tuple[object, dict[str, Any]] = (None, {})

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        stated, source = key = data["energies"], data["source"]
        if self._settled[0] != key:  # Once a scan, since attenuation tables are slow.
            settle = self._single if len(stated) == 1 else self._pair
            self._settled = key, settle(stated, source)
        settled = self._settled[1]
        notes, facts = [*data["notes"], *settled["notes"]], {**data["facts"], **settled["facts"]}
        return {**data, **settled, "notes": notes, "facts": facts}

    def _single(self, stated: Sequence[Energy | None], source: str) -> dict[str, Any]:
        if self.energies or self.basis.measured:
            cause = "--energies" if self.energies else f"the measured basis {self.basis.name}"
            raise InputError(
                f"{source}: is one image, but {cause} is for a pair; add --input_high."
            )
        energy = stated[0] or Energy(float(self.kvp or ASSUMED_KVP))
        is_assumed = stated[0] is None and self.kvp is None
        notes = []
        if is_assumed:
            notes.append(
                f"No tube voltage is stated, so {energy.value:g} kVp is assumed; --kvp sets it."
            )
        elif self.kvp is not None and (energy.monoenergetic or self.kvp != energy.value):
            notes.append(f"The file states {energy}, so --kvp {self.kvp:g} is not used.")
        weight = _low_weight(energy, source)
        material_hu = (
            self.basis.at([energy])
            if energy.monoenergetic
            else self.basis.pair_hu @ [[weight], [1 - weight]]
        )
        facts = {
            "spectral_source": "estimated",
            "energies": [str(energy)],
            "kev" if energy.monoenergetic else "kvp": energy.value,
            "kvp_assumed": is_assumed,
            "low_weight": round(weight, 6),
        }
        return _entries((energy,), weight, material_hu, self.basis.pair_hu, notes, facts)

    def _pair(self, stated: Sequence[Energy | None], source: str) -> dict[str, Any]:
        energies, pair_hu = pair_values(self.basis, self.energies, stated, source)
        notes = [
            f"A header states {header}, but the image is taken as {used}."
            for header, used in zip(stated, energies, strict=False)
            if header not in (None, used)
        ]
        facts = {"spectral_source": "measured", "energies": list(map(str, energies))}
        return _entries(energies, 0.5, pair_hu, pair_hu, notes, facts)


def parse_energies(flag: str | Sequence[str] | None) -> tuple[Energy, ...]:
    """The value of ``--energies``, which the command line may have split at its comma."""
    if flag is None:
        return ()
    names = flag if isinstance(flag, list | tuple) else str(flag).replace("/", ",").split(",")
    try:
        energies = tuple(Energy.parse(str(name)) for name in names)
    except ValueError as error:
        raise InputError(f"--energies: {error}.") from error
    if len(energies) != 2:
        raise InputError("--energies takes two, the low one first, such as 80kVp,140kVp.")
    return energies


def pair_energies(
    given: Sequence[Energy], stated: Sequence[Energy | None], source: str
) -> tuple[Energy, ...]:
    """The flag's energies, or else the headers'; empty if neither has both."""
    energies = tuple(given) or tuple(energy for energy in stated if energy)
    if len(energies) < 2:
        return ()
    low, high = energies
    if low == high:
        raise InputError(
            f"{source}: both images are said to be at {low}; give their true energies with "
            "--energies, such as 50keV,100keV."
        )
    if low.monoenergetic == high.monoenergetic and (low.value, low.tin) > (high.value, high.tin):
        raise InputError(f"{source}: the pair is swapped, {low} before {high}; put the low first.")
    # Headers often leave a tin filter out, and iodine would then read three quarters too high.
    is_usually_tin = high.value == 150 or (high.value == 140 and low.value > 80)
    if not given and is_usually_tin and not (high.tin or high.monoenergetic):
        raise InputError(
            f"{source}: the headers state {low} and {high}, but not whether there was a tin "
            f"filter, as is usual; add --energies {low},Sn{high} or --energies {low},{high}."
        )
    return energies


def pair_values(
    basis: Basis, given: Sequence[Energy], stated: Sequence[Energy | None], source: str
) -> tuple[tuple[Energy, ...], NDArray[np.float64]]:
    """A pair's energies, as from `pair_energies` or the basis, and its materials (materials, 2)."""
    # Headers often leave the tin filter out, which the basis's calibration knows about.
    agrees = [energy and energy.value for energy in stated] == [e.value for e in basis.energies]
    energies = pair_energies(given or (basis.energies if agrees else ()), stated, source)
    energies = energies or basis.energies
    if not energies and len(basis.measured) < len(basis.materials):
        raise InputError(
            f"{source}: the pair's energies are not stated; add them as --energies 80kVp,140kVp, "
            "100kVp,Sn140kVp or 50keV,100keV."
        )
    try:
        values = basis.at(energies)
    except ValueError as error:
        raise InputError(f"{source}: {error}; check --energies and --basis.") from error
    if values.shape[1] != 2:
        raise InputError(f"The basis {basis.name} has {values.shape[1]} values a material, not 2.")
    return energies, values


def _entries(
    energies: Sequence[Energy],
    low_weight: float,
    material_hu: NDArray[np.float64],
    pair_hu: NDArray[np.float64],
    notes: list[str],
    facts: dict[str, Any],
) -> dict[str, Any]:
    return {
        "energies": energies,
        "low_weight": low_weight,
        "material_hu": material_hu,
        "pair_hu": torch.from_numpy(pair_hu).float(),
        "notes": notes,
        "facts": facts,
    }


def _low_weight(energy: Energy, source: str) -> float:
    try:
        return load_basis().low_weight(energy)
    except ValueError as error:
        raise InputError(f"{source}: {error}; the networks know no other spectra.") from error
