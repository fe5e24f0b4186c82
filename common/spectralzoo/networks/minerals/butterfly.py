"""Butterfly-Net (Zhang et al., Medical Physics 46, 2037, 2019), a baseline."""

import torch
from torch import Tensor, nn

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.minerals.base import FEATURES_PER_BIN, MineralNetwork
from spectralzoo.networks.minerals.blocks import ConvBlock
from spectralzoo.physics.minerals import BinBasis

#: The width of each wing, and its residual blocks before and after the crossover.
PRESETS = {"paper": (64, 2), "compact": (16, 1)}


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(ConvBlock(width, width), ConvBlock(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class ButterflyNet(MineralNetwork):
    """A wing for each bin, a crossover from every bin to every material, and a wing for each."""

    def __init__(self, basis: BinBasis, preset: str = "compact") -> None:
        super().__init__(basis)
        width, depth = PRESETS[preset]

        def blocks() -> list[nn.Module]:
            return [_Residual(width) for _ in range(depth)]

        self.bin_wings = nn.ModuleList(
            nn.Sequential(ConvBlock(FEATURES_PER_BIN, width), *blocks()) for _ in range(basis.bins)
        )
        self.material_wings = nn.ModuleList(
            nn.Sequential(
                ConvBlock(basis.bins * width, width, 1), *blocks(), nn.Conv2d(width, 1, 1)
            )
            for _ in basis.materials
        )
        use_channels_last(self)

    def scores(self, features: Tensor) -> Tensor:
        bins = zip(self.bin_wings, features.split(FEATURES_PER_BIN, dim=1), strict=True)
        crossover = torch.cat([wing(one) for wing, one in bins], dim=1)
        return torch.cat([wing(crossover) for wing in self.material_wings], dim=1)
