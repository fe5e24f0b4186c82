"""The maps of ``--derive``."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.physics import derived
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.consistency import LOCAL_MEAN_SIGMA_PX
from spectralzoo.physics.energies import KEV_RANGE, Energy
from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.tissue_model import mix


def derived_names(flag: str | Sequence[str] | None, basis: Basis) -> list[str]:
    """The value of ``--derive``, which the command line may have split at its commas."""
    names = listed([name.lower() for name in listed(flag)])
    for name in names:
        kev = re.fullmatch(r"vmi([1-9]\d+)", name)
        is_vmi = kev is not None and KEV_RANGE[0] <= int(kev[1]) <= KEV_RANGE[1]
        if not is_vmi and name not in ("iodine_mg_ml", "vnc", "residual"):
            raise InputError(
                f"--derive {name} is unknown; use iodine_mg_ml, vnc, residual, "
                f"or vmi{KEV_RANGE[0]} to vmi{KEV_RANGE[1]}."
            )
        if name in ("iodine_mg_ml", "vnc") and not basis.iodine_mg_ml:
            raise InputError(
                f"--derive {name} needs a material with dissolved iodine, which the basis "
                f"{basis.name} lacks; use another --basis."
            )
        if name in basis.materials:
            raise InputError(f"--derive {name} is also a material of the basis; rename that.")
        if is_vmi and basis.beam_hardened:
            raise InputError(f"--derive {name} needs true HU, which {basis.name} images lack.")
    return names


class DeriveMapsd(Transform):
    """Append the maps that `derived_names` lists to the fractions in ``pred``."""

    def __init__(self, basis: Basis, names: Sequence[str]) -> None:
        self.basis, self.names = basis, names

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.names:
            return dict(data)
        image, fractions, values = data["image"], data["pred"], data["material_hu"]
        channels = torch.cat([image, fractions], dim=1)
        maps = [fractions]
        for name in self.names:
            if name == "residual":
                maps.append(_residual(image, fractions, fractions.new_tensor(values)))
            else:
                weights = _weights(name, self.basis, data["energies"], tuple(map(tuple, values)))
                maps.append(mix(channels, channels.new_tensor(weights)[:, None]))
        return {**data, "pred": torch.cat(maps, dim=1)}


@lru_cache(maxsize=256)
def _weights(
    name: str, basis: Basis, energies: Sequence[Energy], rows: Sequence[Sequence[float]]
) -> derived.Weights:
    values = np.array(rows)
    if name == "iodine_mg_ml":
        return derived.iodine_weights(basis, images=values.shape[1])
    if not energies:
        raise InputError(f"--derive {name} needs the pair's energies; add --energies.")
    if name == "vnc":
        return derived.non_contrast_weights(basis, values, energies)
    target = Energy(int(name.removeprefix("vmi")), monoenergetic=True)
    return derived.monoenergetic_weights(basis, values, energies, target)


def _residual(image: Tensor, fractions: Tensor, values: Tensor) -> Tensor:
    """The root mean square over the images of their local mean less what the fractions explain."""
    error = gaussian_blur(image - mix(fractions, values), LOCAL_MEAN_SIGMA_PX)
    return error.square().mean(dim=1, keepdim=True).sqrt()
