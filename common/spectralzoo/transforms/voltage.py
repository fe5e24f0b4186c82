"""Place a single-energy scan between the two energies that the networks know."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Transform

from spectralzoo.io.errors import InputError
from spectralzoo.physics.bases import Basis

ASSUMED_KVP = 120.0


class ResolveVoltaged(Transform):
    """Settle a slab's ``kvp``, and add the ``low_weight`` and ``material_hu`` that follow from it.

    Args:
        basis: The materials that the networks were trained on.
        kvp: The tube voltage of scans whose files state none.
    """

    def __init__(self, basis: Basis, kvp: float | None = None) -> None:
        self.basis = basis
        self.kvp = kvp
        if kvp is not None:
            if type(kvp) not in (int, float):
                raise InputError(f"--kvp takes a number, such as 120, not '{kvp}'.")
            self._low_weight(kvp, source="--kvp")

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        stated = data["kvp"]
        kvp = float(stated or self.kvp or ASSUMED_KVP)
        is_assumed = not stated and self.kvp is None
        notes = list(data["notes"])
        if is_assumed:
            notes.append(f"No tube voltage is stated, so {kvp:g} kVp is assumed; --kvp sets it.")
        elif self.kvp not in (None, kvp):
            notes.append(f"The file states {kvp:g} kVp, so --kvp {self.kvp:g} is not used.")
        low_weight = self._low_weight(kvp, source=data["source"])
        facts = {"spectral_source": "estimated", "kvp": kvp, "kvp_assumed": is_assumed}
        return {
            **data,
            "kvp": kvp,
            "low_weight": low_weight,
            "material_hu": self.basis.scan_hu(kvp),
            "notes": notes,
            "facts": {**data["facts"], **facts, "low_weight": round(low_weight, 6)},
        }

    def _low_weight(self, kvp: float, source: str) -> float:
        try:
            return self.basis.low_weight(kvp)
        except ValueError as error:
            raise InputError(f"{source}: {error}; the networks know no other spectra.") from error
