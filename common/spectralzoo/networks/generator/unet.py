"""The VMamba U-Net."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.generator.blocks import ConVSS
from spectralzoo.networks.layers import as_image, as_tokens, conv_block


@dataclass(frozen=True)
class UNetSize:
    """Widths and depths from the finest stage to the coarsest."""

    stem_widths: tuple[int, int]
    widths: Sequence[int]
    encoder_depths: Sequence[int]
    decoder_depths: Sequence[int]
    states: int
    expansion: float


class VMambaUNet(nn.Module):
    """Four stages of ConVSS blocks, from 1/4 to 1/32 of the image's size, down and up again.

    The patch embedding is two strided convolutions whose outputs skip to the decoder, so that thin
    cortex survives. Rows and columns must be multiples of ``STRIDE``.
    """

    STRIDE: Final[int] = 32

    def __init__(self, in_channels: int, out_channels: int, size: UNetSize) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return _Stage(*(ConVSS(width, size.states, size.expansion) for _ in range(depth)))

        fine, half = size.stem_widths
        widths = [fine, half, *size.widths]
        self.encoder = nn.ModuleList(
            [
                conv_block(in_channels, fine),
                nn.Sequential(conv_block(fine, half, stride=2), conv_block(half, half)),
            ]
        )
        for (before, width), depth in zip(pairwise(widths[1:]), size.encoder_depths, strict=True):
            self.encoder.append(nn.Sequential(conv_block(before, width, 2), stage(width, depth)))
        self.bottleneck = stage(widths[-1], size.decoder_depths[-1])
        self.narrow, self.decoder = nn.ModuleList(), nn.ModuleList()
        depths = [0, 0, *size.decoder_depths[:-1]]
        for (width, below), depth in reversed(list(zip(pairwise(widths), depths, strict=True))):
            self.narrow.append(nn.Conv2d(below, width, 1))
            self.decoder.append(nn.Sequential(conv_block(width, width), stage(width, depth)))
        self.head = nn.Conv2d(fine, out_channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = image.contiguous(memory_format=torch.channels_last)
        skips = []
        for down in self.encoder:
            features = down(features)
            skips.append(features)
        features = self.bottleneck(skips.pop())
        for narrow, up in zip(self.narrow, self.decoder):  # noqa: B905
            features = up(skips.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.head(features)


class _Stage(nn.Sequential):
    """Token blocks applied to an image."""

    def forward(self, image: Tensor) -> Tensor:
        tokens = as_tokens(image)
        for block in self:
            tokens = block(tokens)
        return as_image(tokens)
