"""What a scanner makes of a slice: its resolution, its contrast and a noisy dual-energy pair."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spectralzoo.physics.bases import Basis
from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.tissue_model import mix
from spectralzoo.simulation.anatomy import Anatomy

# The HU over which soft tissue turns from dense to enhanced. An unenhanced liver reaches 70, and
# in a scan without intravenous contrast only oral contrast is much brighter.
ENHANCED_FROM_HU = (60.0, 80.0)
ORAL_CONTRAST_FROM_HU = (90.0, 120.0)


@dataclass(frozen=True)
class Protocol:
    """How a slice is scanned.

    Attributes:
        noise_hu: the noise's standard deviation inside the body, at (low, high) energy.
        grain_px: the width (sigma) of the noise's grain; 0 is white.
        blur_px: blur (sigma) on top of the slice's own.
        sharpening: the strength of a sharp kernel's overshoot at edges; 0 is none.
    """

    noise_hu: tuple[float, float]
    grain_px: float = 0.6
    blur_px: float = 0.0
    sharpening: float = 0.0


def apply_kernel(hu: Tensor, protocol: Protocol) -> Tensor:
    """The slice (1, 1, rows, columns) at the protocol's resolution."""
    hu = gaussian_blur(hu, protocol.blur_px)
    if protocol.sharpening:
        hu = hu + protocol.sharpening * (hu - gaussian_blur(hu, 0.8))
    return hu


def contrast_share(view: Anatomy) -> Tensor:
    """1 where a soft-tissue excess over muscle is iodine, 0 where it is merely dense tissue."""
    none_hu, all_hu = ENHANCED_FROM_HU if view.enhanced else ORAL_CONTRAST_FROM_HU
    # Neither the fat nor the bone beside a vessel may count towards its mean.
    soft_tissue = 45 + (view.hu - 45).relu() * (1 - view.skeleton)
    local_mean = gaussian_blur(soft_tissue, 1.5 / view.pixel_mm)
    return ((local_mean - none_hu) / (all_hu - none_hu)).clamp(0, 1)


def scan_pair(
    fractions: Tensor, basis: Basis, protocol: Protocol, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """The noisy pair and the noise-free one, each (1, 2, rows, columns) in HU.

    The two energies' noise is independent, and weaker in air, where fewer rays are attenuated.
    """
    clean = mix(fractions, torch.from_numpy(basis.pair_hu).float())
    noise = torch.from_numpy(rng.standard_normal(clean.shape, dtype=np.float32))
    noise = gaussian_blur(noise, protocol.grain_px)
    noise *= torch.tensor(protocol.noise_hu).view(1, 2, 1, 1) / noise.std()
    return clean + noise * (1 - 0.4 * fractions[:, :1]), clean
