"""A small HRNet, whose features of mineral maps the loss compares."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.minerals.blocks import ConvBlock, TransposedConv


class _Stage(nn.Module):
    """A residual block on each resolution, after which every branch receives all the others."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ConvBlock(width, width) for width in widths)
        self.exchange = nn.ModuleList(ConvBlock(sum(widths), width, 1) for width in widths)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        branches = [one + block(one) for block, one in zip(self.blocks, branches, strict=True)]
        return [
            exchange(torch.cat([_resized(other, one) for other in branches], dim=1))
            for exchange, one in zip(self.exchange, branches, strict=True)
        ]


class HRNet(nn.Module):
    """Branches at a quarter and an eighth of the resolution, side by side.

    The paper's two added upsampling layers give the maps back, so it learns without labels.
    """

    def __init__(self, materials: int, width: int = 32) -> None:
        super().__init__()
        self.stem = ConvBlock(materials, width, 6, stride=4)
        self.coarse = ConvBlock(width, width, stride=2)
        self.stages = nn.Sequential(_Stage((width, width)), _Stage((width, width)))
        self.decoder = nn.Sequential(
            TransposedConv(width, width),
            nn.ReLU(),
            TransposedConv(width, materials),
        )
        use_channels_last(self)

    def features(self, maps: Tensor) -> Tensor:
        """The finest branch for maps (batch, materials, rows, columns)."""
        fine = self.stem(maps.contiguous(memory_format=torch.channels_last))
        return fine + self.stages([fine, self.coarse(fine)])[0]

    def forward(self, maps: Tensor) -> Tensor:
        return _resized(self.decoder(self.features(maps)), maps)


def _resized(features: Tensor, like: Tensor) -> Tensor:
    size = like.shape[2:]
    return features if features.shape[2:] == size else functional.interpolate(features, size)
