"""Decompositions without training, each of which can stand in MMDX's place."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spectralzoo.physics.bases import Basis
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.noise import noise_level
from spectralzoo.physics.pwls import pwls_tnv_l0

LEAST_NOISE_HU = 2.0


def non_local_means(
    image: NDArray[np.floating], noise: NDArray[np.floating], strength: float
) -> NDArray[np.floating]:
    """Filter (channels, rows, columns) together, with a cut-off of `strength` times their noise."""
    from skimage.restoration import denoise_nl_means

    noise = noise[:, None, None]
    whitened = (image / noise).astype(np.float64)
    smooth = denoise_nl_means(
        whitened, patch_size=3, patch_distance=7, h=strength, sigma=1, channel_axis=0
    )
    return smooth.reshape(image.shape).astype(noise.dtype) * noise


class Baseline(nn.Module, ABC):
    """Takes MMDX's arguments, and always works in fp32."""

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.pair_hu = torch.from_numpy(basis.pair_hu).float()

    def forward(self, pair: Tensor, pair_hu: Tensor | None = None) -> Tensor:
        pair_hu = (self.pair_hu if pair_hu is None else pair_hu).to(pair)
        with torch.autocast(pair.device.type, enabled=False):
            return torch.cat([self.decompose(one, pair_hu) for one in pair.split(1)])

    @abstractmethod
    def decompose(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        """Fractions (1, materials, rows, columns) of one slice (1, 2, rows, columns)."""


class DirectInversion(Baseline):
    """Each pixel on its own (equation 2)."""

    def decompose(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        return direct_inversion(pair, pair_hu.numpy(force=True))


class DenoisedInversion(DirectInversion):
    """Non-local means on both energies together, and then direct inversion.

    Args:
        strength: The filter's cut-off, in units of the noise.
    """

    def __init__(self, basis: Basis, strength: float = 1.0) -> None:
        super().__init__(basis)
        self.strength = strength

    def decompose(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        noise_hu = noise_level(pair).clamp(min=LEAST_NOISE_HU).numpy(force=True)
        smooth = non_local_means(pair[0].numpy(force=True), noise_hu, self.strength)
        return super().decompose(pair.new_tensor(smooth)[None], pair_hu)


class Pwls(DenoisedInversion):
    """PWLS-TNV-L0, from the denoised inversion on; see `physics.pwls` for the arguments."""

    def __init__(
        self,
        basis: Basis,
        tnv_weight: float = 0.5,
        l0_weight: float = 1.0,
        iterations: int = 60,
        penalty: float = 2.0,
    ) -> None:
        super().__init__(basis)
        self.settings = tnv_weight, l0_weight, iterations, penalty

    def decompose(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        noise_hu = noise_level(pair).clamp(min=LEAST_NOISE_HU)
        start = super().decompose(pair, pair_hu)
        return pwls_tnv_l0(pair, pair_hu, start, noise_hu, *self.settings)


BASELINES: dict[str, type[Baseline]] = {
    "inversion": DirectInversion,
    "denoised": DenoisedInversion,
    "pwls": Pwls,
}
