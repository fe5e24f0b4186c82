"""I-MultiEncFusion-Net (Wu et al., Frontiers in Physics 13, 1626220, 2025)."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.minerals.base import FEATURES_PER_BIN, MineralNetwork
from spectralzoo.networks.minerals.blocks import (
    LNFA,
    ConvBlock,
    DecoderBlock,
    InceptionB,
    keep_normalising,
)
from spectralzoo.physics.minerals import BinBasis


@dataclass(frozen=True)
class Preset:
    """The network's size. Encoder widths are those of one bin's encoder.

    Attributes:
        stem_stride: At 2 the encoders start at half resolution, and the bins themselves are the
            last skip connection.
        levels: The output width of each block, by level of resolution. A level with no block
            passes on the stem's features.
        decoder: Widths from the coarsest level to the finest.
    """

    stem: int
    stem_stride: int
    levels: tuple[tuple[int, ...], ...]
    branches: tuple[int, int, int]
    fused: int
    edge_hidden: int
    decoder: tuple[int, ...]


PRESETS = {
    "paper": Preset(
        32, 1, ((32,), (64,), (128,), (256,)), (32, 64, 128), 256, 64, (256, 128, 64, 32)
    ),
    "compact": Preset(16, 2, ((), (16,), (16, 16, 16)), (16, 16, 16), 48, 16, (32, 48, 32, 32)),
}


class MultiEncFusionNet(MineralNetwork):
    """One encoder for each bin, LNFA on their joined features, and one decoder.

    The encoders share no weight; they run as the groups of grouped convolutions.

    Args:
        inception_blocks: How many of the four blocks are Inception_B; the others, the last ones,
            are plain convolutions.
        lnfa: Which branches LNFA has: ``both``, ``local``, ``non_local``, or ``none`` for no LNFA.
    """

    def __init__(
        self,
        basis: BinBasis,
        preset: str = "compact",
        inception_blocks: int = 4,
        lnfa: str = "both",
    ) -> None:
        size, bins = PRESETS[preset], basis.bins
        super().__init__(basis, stride=size.stem_stride * 2 ** len(size.levels))
        inputs, width = FEATURES_PER_BIN * bins, size.stem
        self.stem = ConvBlock(inputs, bins * width, 2 + size.stem_stride, size.stem_stride, bins)
        skips = [inputs] if size.stem_stride > 1 else []
        self.levels = nn.ModuleList()
        for widths in size.levels:
            level = nn.Sequential()
            for outputs in widths:
                level.append(
                    InceptionB(width, size.branches, outputs, bins)
                    if inception_blocks > 0
                    else ConvBlock(bins * width, bins * outputs, groups=bins)
                )
                width, inception_blocks = outputs, inception_blocks - 1
            self.levels.append(level)
            skips.append(bins * width)
        self.fusion = nn.Sequential(ConvBlock(bins * width, size.fused))
        if lnfa != "none":
            local, non_local = lnfa != "non_local", lnfa != "local"
            self.fusion.append(LNFA(size.fused, size.edge_hidden, local, non_local))
        below = (size.fused, *size.decoder[:-1])
        self.decoder = nn.ModuleList(
            map(DecoderBlock, below, reversed(skips), size.decoder, strict=True)
        )
        self.head = nn.Conv2d(size.decoder[-1], len(basis.materials), 1)
        keep_normalising(self.levels, self.fusion, *self.decoder[:-2])
        use_channels_last(self)

    def scores(self, features: Tensor) -> Tensor:
        skips = [features]
        features = self.stem(features)
        for level in self.levels:
            skips.append(level(features))
            features = functional.max_pool2d(skips[-1], 2)
        features = self.fusion(features)
        for block in self.decoder:
            features = block(features, skips.pop())
        return self.head(features)
