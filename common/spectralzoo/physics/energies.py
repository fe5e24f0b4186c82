"""The energy of a CT image, as people name it: ``80kVp``, ``Sn140kVp`` or ``70keV``."""

import re
from dataclasses import dataclass
from functools import cache

from spectralzoo.physics.spectra import Spectrum

KEV_RANGE = (40, 200)

_NAME = re.compile(r"(sn)?(\d+(?:\.\d+)?)(sn)?(kvp?|kev)?(sn)?")


@dataclass(frozen=True)
class Energy:
    """A tube voltage in kVp, with or without a tin filter, or a single energy in keV."""

    value: float
    tin: bool = False
    monoenergetic: bool = False

    @classmethod
    def parse(cls, name: str) -> Energy:
        """Read a name in any letter case and spacing. A bare number could be either unit."""
        match = _NAME.fullmatch(re.sub(r"[\s_+/]", "", name).lower())
        tin = match is not None and any(match.group(1, 3, 5))
        if match is None or not (match[4] or tin) or (tin and match[4] == "kev"):
            raise ValueError(f"'{name}' is no energy; write one such as 80kVp, Sn140kVp or 70keV")
        return cls(float(match[2]), tin, monoenergetic=match[4] == "kev")

    def __str__(self) -> str:
        return f"{'Sn' * self.tin}{self.value:g}{'keV' if self.monoenergetic else 'kVp'}"

    @property
    def spectrum(self) -> Spectrum:
        """What a body scanner sees at this energy. Raises `ValueError` if none could."""
        return _spectrum(self)


NETWORK_ENERGIES = (Energy(100), Energy(140, tin=True))
"""The pair that the generator makes."""


@cache
def _spectrum(energy: Energy) -> Spectrum:
    if not energy.monoenergetic:
        return Spectrum.tube(energy.value, tin=energy.tin)
    if not KEV_RANGE[0] <= energy.value <= KEV_RANGE[1]:
        raise ValueError(
            f"the energy must be {KEV_RANGE[0]} to {KEV_RANGE[1]} keV, got {energy.value:g}"
        )
    return Spectrum.monoenergetic(energy.value)
