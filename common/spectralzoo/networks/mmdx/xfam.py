"""The X-ray feature aggregation module, on (batch, rows, columns, channels)."""

import math
from typing import Final

import torch
from torch import Tensor, nn

from spectralzoo.networks.layers import BatchNorm, as_image, as_tokens


class XIGB(nn.Module):
    """The X-ray imaging guidance block: each energy's features predicted from the other's.

    The four attenuations and the path length are learnt per channel. The authors learn them per
    channel and pixel, which ties their network to one image size.
    """

    ALPHA_CEILING: Final[float] = 1.4

    def __init__(self, channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width in (2 * channels, channels, channels):
            layers += [nn.Linear(width, channels), nn.LayerNorm(channels), nn.Sigmoid()]
        self.alpha = nn.Sequential(*layers)  # equation 10, three times
        self.photoelectric = nn.Parameter(torch.tensor([[0.2], [0.1]]).repeat(1, channels))
        self.compton = nn.Parameter(torch.full((2, channels), 0.2))
        self.path_length = nn.Parameter(torch.ones(channels))

    def forward(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 9 and 8."""
        alpha = self.ALPHA_CEILING * self.alpha(torch.cat([low, high], dim=-1))
        low_mu, high_mu = (self.photoelectric + self.compton).unbind()
        high_over_low = alpha * ((low_mu - high_mu) * self.path_length).exp().to(alpha.dtype)
        return high / high_over_low, low * high_over_low


class MDCB(nn.Module):
    """The multi-scale depth-wise convolution block (equations 11 and 12)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(
                    in_channels, in_channels, k, padding=k // 2, groups=in_channels, bias=False
                ),
                BatchNorm(in_channels),
                nn.ReLU(inplace=True),
            )
            for k in (1, 3, 5)
        )
        self.merge = nn.Sequential(
            nn.ChannelShuffle(math.gcd(in_channels, out_channels)),
            nn.Conv2d(in_channels, out_channels, 1, bias=False),
            BatchNorm(out_channels),
        )
        self.shortcut = nn.Linear(in_channels, out_channels)

    def forward(self, tokens: Tensor) -> Tensor:
        small, medium, large = [scale(as_image(tokens)) for scale in self.scales]
        return self.shortcut(tokens) + as_tokens(self.merge(small + medium + large))


class XFAM(nn.Module):
    """Merge the two energies' features (equations 3 and 4)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.guidance = XIGB(channels)
        self.aggregate = MDCB(2 * channels, channels)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        guided_low, guided_high = self.guidance(low, high)
        return self.aggregate(torch.cat([low + guided_low, high + guided_high], dim=-1))


class PlainSkip(nn.Linear):
    """What stands in XFAM's place in its ablation: a linear merge of the two energies."""

    def __init__(self, channels: int) -> None:
        super().__init__(2 * channels, channels)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:  # type: ignore[override]
        return nn.functional.linear(torch.cat([low, high], dim=-1), self.weight, self.bias)
