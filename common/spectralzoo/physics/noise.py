"""The noise of an image, estimated from the image alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from spectralzoo.physics.filters import gaussian_blur

_GRAINS_PX = (0.0, *(step / 20 for step in range(6, 25)))
_MEDIAN_ABS_NORMAL = 0.6745
_SOLID_HU = -500.0


def noise_level(images: Tensor, lag: int = 3) -> Tensor:
    """Each channel's standard deviation in solid matter, (channels,).

    It comes from the median difference of pixels that lie `lag` apart, which edges hardly move. A
    lag within the noise's grain gives too small a value.

    Args:
        images: HU, (batch, channels, rows, columns).
    """
    left, right = images[..., :-lag].transpose(0, 1), images[..., lag:].transpose(0, 1)
    solid = torch.minimum(left, right).amin(dim=0) > _SOLID_HU
    if not solid.any():
        return images.new_zeros(images.shape[1])
    return (left - right)[:, solid].abs().median(dim=1).values / (_MEDIAN_ABS_NORMAL * 2**0.5)


@dataclass(frozen=True)
class NoiseModel:
    """Gaussian noise of a pair.

    Attributes:
        mixing: (2, 2), from independent unit noise to the two energies', which may be correlated.
        grain_px: The width (sigma) of the noise's grain.
    """

    mixing: Tensor
    grain_px: float

    @classmethod
    def of(cls, pair: Tensor) -> NoiseModel:
        """Fit the model to pairs (batch, 2, rows, columns), in HU."""
        low, high = pair.split(1, dim=1)
        variances = noise_level(torch.cat([low, high, (low + high) / 2], dim=1)).square()
        shared = 2 * variances[2] - variances[:2].mean()
        strengths, axes = torch.linalg.eigh(variances[:2].diag() + shared * (1 - torch.eye(2)))
        neighbours = 1 - noise_level(pair, lag=1).square().sum() / variances[:2].sum().clamp(
            min=1e-9
        )
        grain_px = min(_GRAINS_PX, key=lambda grain: abs(_correlation(grain) - neighbours))
        return cls(axes * strengths.relu().sqrt(), grain_px)

    def sample(self, size: Sequence[int], rng: np.random.Generator) -> Tensor:
        """Noise (2, rows, columns)."""
        white = torch.from_numpy(rng.standard_normal((1, 2, *size), dtype=np.float32))
        grainy = gaussian_blur(white, self.grain_px)[0]
        return torch.tensordot(self.mixing, grainy / grainy.std(), dims=1)


@cache
def _correlation(grain_px: float) -> float:
    """That of neighbouring pixels, in white noise smoothed by this much."""
    taps = gaussian_blur(torch.eye(15)[None, None, 7:8], grain_px).flatten()
    return float(taps[1:] @ taps[:-1] / (taps @ taps))
