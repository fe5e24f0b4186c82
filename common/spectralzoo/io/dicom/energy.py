"""The energy that a DICOM image states, in its tags or only in its description."""

import math
import re
from collections.abc import Callable
from typing import Any

from spectralzoo.physics.energies import Energy

_KEV = re.compile(r"(?<![\d.])(\d{2,3}(?:\.\d+)?)[\s_-]*kev", re.IGNORECASE)
_TIN = re.compile(r"(?<![a-z])(tin|sn)(?![a-z])", re.IGNORECASE)


def stated_energy(get: Callable[[str], Any]) -> Energy | None:
    """A monoenergetic image's keV, which outranks its KVP; or else the tube's voltage and filter.

    Args:
        get: From an attribute's keyword to its value or None.
    """
    for item in get("MultienergyCTCharacteristicsSequence") or ():
        if _is_positive(kev := item.get("MonoenergeticEnergyEquivalent")):
            return Energy(float(kev), monoenergetic=True)
    description = str(get("SeriesDescription") or "")
    if match := _KEV.search(description):
        return Energy(float(match[1]), monoenergetic=True)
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
