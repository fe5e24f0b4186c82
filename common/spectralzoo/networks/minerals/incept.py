"""Incept-Net (Gong et al., Medical Physics 47, 6294, 2020), a baseline."""

from itertools import pairwise

from torch import Tensor, nn

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.minerals.base import FEATURES_PER_BIN, MineralNetwork
from spectralzoo.networks.minerals.blocks import ConvBlock, InceptionB
from spectralzoo.physics.minerals import BinBasis

#: The widths of the branches, and of each block's output from the encoder to the decoder.
PRESETS = {
    "paper": ((32, 64, 128), (32, 64, 128, 64, 32)),
    "compact": ((8, 8, 8), (16, 24, 16)),
}


class InceptNet(MineralNetwork):
    """One chain of multi-branch blocks on all bins together, at full resolution and local only."""

    def __init__(self, basis: BinBasis, preset: str = "compact") -> None:
        super().__init__(basis)
        branches, widths = PRESETS[preset]
        self.layers = nn.Sequential(
            ConvBlock(FEATURES_PER_BIN * basis.bins, widths[0]),
            *(InceptionB(a, branches, b) for a, b in pairwise(widths)),
            nn.Conv2d(widths[-1], len(basis.materials), 1),
        )
        use_channels_last(self)

    def scores(self, features: Tensor) -> Tensor:
        return self.layers(features)
