"""The energy that a DICOM image states, in its tags or only in its description."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydicom import Dataset

from spectralzoo.physics.energies import Energy

Lookup = Callable[[str], Any]

_KEV = re.compile(r"(?<![\d.])(\d{2,3}(?:\.\d+)?)[\s_-]*kev", re.IGNORECASE)
_TIN = re.compile(r"(?<![a-z])(tin|sn)(?![a-z])", re.IGNORECASE)
# Siemens describes the images of its two tubes as A_80kV and B_Sn150kV, and their blend as F_0.5.
_BLEND = re.compile(r"(?<!\w)[FM]_0\.\d")


def stated_energy(get: Lookup, dataset: Dataset) -> Energy | None:
    """A monoenergetic image's keV, which outranks its KVP; or else the tube's voltage and filter.

    A blend of two spectra has none, though its KVP may be that of one tube.

    Args:
        get: From an attribute's keyword to its value for this image, or None.
        dataset: The whole file, for its private tags.
    """
    description = str(get("SeriesDescription") or "")
    if kev := _kev(get, dataset, description):
        return Energy(kev, monoenergetic=True)
    if _BLEND.search(description):
        return None
    energies = {_tube_energy(tube, description) for tube in _tubes(get)}
    return energies.pop() if len(energies) == 1 else None


def _kev(get: Lookup, dataset: Dataset, description: str) -> float | None:
    for item in get("MultienergyCTCharacteristicsSequence") or ():
        if _is_positive(kev := item.get("MonoenergeticEnergyEquivalent")):
            return float(kev)
    match = _KEV.search(_ge_energy(dataset)) or _KEV.search(description)
    return float(match[1]) if match else None


def _ge_energy(dataset: Dataset) -> str:
    """GE's private MonochromaticEnergy and its unit, which are bytes if the VR is implicit."""
    with suppress(KeyError):
        block = dataset.private_block(0x0053, "GEHC_CT_ADVAPP_001")
        values = block[0x75].value, block[0x89].value
        return " ".join(v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in values)
    return ""


def _tubes(get: Lookup) -> list[Lookup]:
    """The sources whose data went into the image (PS3.3 C.8.2.1, C.8.2.2, C.8.15.3.9)."""
    details = get("CTXRayDetailsSequence") or [
        item
        for acquisition in get("MultienergyCTAcquisitionSequence") or ()
        for item in acquisition.get("CTXRayDetailsSequence") or ()
    ]
    tubes = [item.get for item in details if _is_positive(item.get("KVP"))] or [get]
    if _is_positive(weight := get("EnergyWeightingFactor")) and weight < 1:
        tubes += [item.get for item in get("CTAdditionalXRaySourceSequence") or ()]
    return tubes


def _tube_energy(get: Lookup, description: str) -> Energy | None:
    if not _is_positive(kvp := get("KVP")):
        return None
    # Both series of a pair may be described as 100/Sn140, so the voltage must be this image's.
    is_named = re.search(
        rf"sn[\s_]?{kvp:.0f}|(?<!\d){kvp:.0f} ?(kvp? ?)?sn(?![\s_]?\d)", description.lower()
    )
    is_filtered = _TIN.search(f"{get('FilterMaterial')} {get('FilterType')}")
    return Energy(float(kvp), tin=bool(is_named or is_filtered))


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf
