"""A method with the bases that it works between, and its checks of a core before the work."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import nn

from spectralzoo.analysis.sample import has_air_around
from spectralzoo.io.cores import Core
from spectralzoo.io.errors import InputError
from spectralzoo.networks.minerals.inversion import DenoisedInversion, Inversion
from spectralzoo.physics.least_squares import fraction_noise, noise_by_bin
from spectralzoo.physics.minerals import BinBasis, GreyScale
from spectralzoo.workflows.inferer import load_weights

_INVERSIONS = {"inversion": Inversion, "denoised": DenoisedInversion}
_OTHER_WAYS = "use --method inversion, or train with this --basis"
_PROBED_PIXELS = 8 * 512 * 512
# How far a calibrated mineral may lie from the network's. Beam hardening alone reaches the first.
_NOTED_MISFIT, _REFUSED_MISFIT = 0.25, 0.5


@dataclass(frozen=True)
class Inspection:
    """What a few slices show of a core."""

    has_air: bool
    notes: list[str]


class Method:
    """``network``, ``inversion`` or ``denoised``, for scans whose values `scan` explains.

    Attributes:
        maps: The materials that come out, in the unit that goes in after `scale`.
        scale: From the scan's grey values to the network's, where the two differ.
    """

    def __init__(self, name: str, trained: BinBasis, scan: BinBasis | None = None) -> None:
        self.name, self.scan = name, scan or trained
        self.maps = trained if name == "network" else self.scan
        self.scale = None if self.maps is self.scan else _grey_scale(self.scan, trained)

    def decomposer(
        self, network: nn.Module, weights: str | Path | None, device: str | torch.device
    ) -> nn.Module:
        """The network with its weights, or what stands in its place."""
        if self.name != "network":
            return _INVERSIONS[self.name](self.maps)
        assert weights is not None
        expected = network.get_buffer("contrast").clone()
        load_weights(network, weights, device)
        if not torch.allclose(network.get_buffer("contrast").cpu(), expected, rtol=0.01):
            raise InputError(
                f"{weights}: was trained on other bins or minerals; "
                "run the configs of the bundle that holds it."
            )
        return network

    @property
    def facts(self) -> dict[str, object]:
        """For a summary: the method, and each map's value in each bin of the input."""
        values = self.maps.values
        if self.scale is not None:
            values = (values - self.scale.offset) / self.scale.gain
        return {
            "method": self.name,
            "basis_unit": "grey value" if self.scan.is_measured else "1/cm",
            **{
                f"basis.{name}.mu": [float(f"{value:.6g}") for value in row]
                for name, row in zip(self.maps.materials, values, strict=True)
            },
        }

    def inspect(self, core: Core) -> Inspection:
        """Refuse a core whose bins or values do not fit the basis."""
        if len(core.bins) != self.scan.bins:
            shown = ", ".join(core.names[:8]) + ", ..." * (len(core.bins) > 8)
            raise InputError(
                f"{core.source}: holds {len(core.bins)} bins ({shown}), but the basis has "
                f"{self.scan.bins}; give one for each, or calibrate and use --method inversion."
            )
        if not self.scan.is_measured and any(stack.is_integer for stack in core.bins):
            raise _uncalibrated(core, "holds whole numbers")
        most = np.clip(_PROBED_PIXELS // (core.shape[1] * core.shape[2]), 3, 16)
        images = np.stack(list(core.slices(core.spread(int(most)))), axis=1)
        if not self.scan.is_measured:
            _check_order(core, images, self.scan)
        notes = []
        if self.name != "network" and len(self.scan.materials) > self.scan.bins + 1:
            notes.append(
                f"Least squares can tell at most {self.scan.bins + 1} materials apart here, so the "
                "shares are not determined; calibrate fewer materials, or train the network."
            )
        elif (
            self.name != "network" and fraction_noise(self.scan.values, noise_by_bin(images)) > 0.2
        ):
            notes.append(
                "These bins barely tell the materials apart at this noise, "
                "so least squares biases porosity and shares."
            )
        if not self.scan.has_void or self.scan.contrast.min() <= 0:
            return Inspection(False, [*notes, "The basis has no pore or air darker than all else."])

        # 0 is the void and 1 the lightest mineral.
        is_padding = (images == 0).all(axis=0)
        images -= self.scan.values[0][:, None, None, None]
        images /= self.scan.contrast[:, None, None, None]
        images[:, is_padding] = 0
        if complaint := _complaint(images, self.scan):
            if not self.scan.is_measured:
                raise _uncalibrated(core, complaint)
            if self.name == "network":
                raise InputError(f"{core.source}: {complaint}; calibrate on this scan.")
            notes.append(f"The basis may not be this scan's: {complaint}.")
        if self.scale is not None and self.scale.misfit > _NOTED_MISFIT:
            notes.append(
                f"A calibrated mineral lies {self.scale.misfit:.0%} from the network's; "
                "training with this --basis will do better."
            )
        solids = ndimage.gaussian_filter(images.mean(axis=0), 0.7, axes=(1, 2)) > 0.5
        return Inspection(has_air_around(solids), notes)


def _grey_scale(scan: BinBasis, trained: BinBasis) -> GreyScale:
    if scan.bins != trained.bins:
        raise InputError(
            f"--basis has {scan.bins} bins, but the network takes {trained.bins}; {_OTHER_WAYS}."
        )
    if not scan.has_void or not set(scan.materials[1:]) <= set(trained.materials):
        raise InputError(
            f"--basis has {', '.join(scan.materials)}, but the network needs pore and minerals "
            f"among {', '.join(trained.materials[1:])}; {_OTHER_WAYS}."
        )
    target = trained.values[[0, *map(trained.materials.index, scan.materials[1:])]]
    scale = GreyScale.between(scan.values, target)
    if not (scale.misfit <= _REFUSED_MISFIT and scale.gain.min() > 0):
        raise InputError(
            "--basis gives the minerals other contrasts than the network knows, whatever the gain; "
            f"check the regions' names, or {_OTHER_WAYS}."
        )
    if len(target) > 2 and _fading(scan.values) < 0.95 < 1.1 < _fading(target):
        raise InputError(
            f"--basis shows {scan.materials[2]}'s contrast rising with energy; "
            "name the bins so that the lowest energy sorts first, and calibrate again."
        )
    return scale


def _fading(values: NDArray[np.float64]) -> float:
    """The second mineral's ratio to the first, in the first bin over the last. No gain moves it."""
    ratio = (values[2] - values[0]) / (values[1] - values[0])
    return float(ratio[0] / ratio[-1])


def _has_k_edge(basis: BinBasis) -> bool:
    """Whether a material jumps from one bin to the next, in units that no gain can move."""
    relative = (basis.values[2:] - basis.values[0]) / basis.contrast
    return bool((relative[:, 1:] > 1.2 * relative[:, :-1]).any())


def _check_order(core: Core, images: NDArray[np.float32], basis: BinBasis) -> None:
    if (np.diff(basis.values[1:], axis=1) >= 0).any():  # A K-edge lies among the bins.
        return
    means = images.mean(axis=(1, 2, 3))
    for (lower, before), (higher, after) in pairwise(zip(core.names, means, strict=True)):
        if after >= before > 0:
            raise InputError(
                f"{core.source}: attenuation does not fall with energy, from {before:.3g} in "
                f"{lower} to {after:.3g} in {higher}; name the bins so that the lowest energy "
                "sorts first, or run calibrate if the values are not in 1/cm."
            )


def _complaint(levels: NDArray[np.float32], basis: BinBasis) -> str | None:
    """Why `levels` (bins, slices, rows, columns) cannot be a rock of this basis, if they cannot."""
    levels = ndimage.uniform_filter(levels, 5, axes=(2, 3))[..., ::3, ::3].reshape(len(levels), -1)
    level = levels.mean(axis=0)
    if np.quantile(level, 0.05) < -0.5:
        return "its air is far darker than the basis says"
    # Air has no say in this median, and a dense mineral little more than a light one.
    weights = np.clip(level, 1e-9, 0.3)
    typical = np.quantile(level, 0.5, weights=weights, method="inverted_cdf")
    densest = ((basis.values - basis.values[0]) / basis.contrast).max()
    if not 0.35 < typical < 1.3 * densest:
        return f"its solid is {typical:.2g} times as bright as {basis.materials[1]}"
    by_bin = np.median(levels[:, level >= typical], axis=1)
    if by_bin.max() > 1.7 * by_bin.min() and not _has_k_edge(basis):
        return "its bins are not in the proportions of any mineral"
    return None


def _uncalibrated(core: Core, complaint: str) -> InputError:
    return InputError(
        f"{core.source}: {complaint}, so it is not attenuation in 1/cm; "
        "run calibrate on regions of known minerals, and pass its --basis."
    )
