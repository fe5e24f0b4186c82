"""The MMDX network."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.mmdx.backbone import Backbone, BackboneSize
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.consistency import densest_level, mix_to_level
from spectralzoo.physics.filters import gaussian_blur

LEVEL_STEP_HU = 20.0


@dataclass(frozen=True)
class Preset:
    """A size of MMDX.

    Attributes:
        detail_width: the channels of the path that keeps single pixels.
        narrow: whether the transformer is so narrow that it is faster in fp32 than in bf16.
    """

    backbone: BackboneSize
    detail_width: int
    narrow: bool


PRESETS = {
    "paper": Preset(
        BackboneSize(4, (72, 144, 288, 576), (2, 2, 15, 2), (3, 6, 12, 24), (8, 8, 4, 4), 16),
        detail_width=64,
        narrow=False,
    ),
    "compact": Preset(
        BackboneSize(8, (16, 32, 48, 64), (1, 1, 1, 1), (1, 2, 3, 4), (3, 3, 3, 3), 4),
        detail_width=32,
        narrow=True,
    ),
}


class MMDX(nn.Module):
    """Decompose a 100 / Sn140 kVp pair of any size into volume fractions.

    The network denoises the pair's mean and says in what proportions the materials are present.
    The fractions are the mixture with that mean, so they lie on the simplex and keep the HU.

    Args:
        basis: the materials.
        preset: ``compact`` or ``paper``.
    """

    def __init__(self, basis: Basis, preset: str = "compact") -> None:
        super().__init__()
        size = PRESETS[preset]
        materials = len(basis.materials)
        self.patch, self.narrow = size.backbone.patch, size.narrow
        self.backbone = Backbone(size.backbone, materials)
        self.detail = DetailPath(4, materials + 1, size.detail_width, size.backbone.widths[0])
        self.pair_hu: Tensor
        self.register_buffer("pair_hu", torch.from_numpy(basis.pair_hu).float())
        # The pair is whitened around the material nearest to water, along the line from there
        # through the denser ones; across that line lies all that tells those apart.
        levels, differences = basis.pair_hu.mean(axis=1), basis.pair_hu @ [1, -1]
        centre = np.abs(levels).argmin()
        dense = levels > levels[centre]
        self.centre_hu, self.centre_difference = float(levels[centre]), float(differences[centre])
        rise = (differences[dense] - differences[centre]) / (levels[dense] - levels[centre])
        self.dense_slope = float(rise.mean()) if dense.any() else 0.0
        use_channels_last(self)

    def forward(self, pair: Tensor) -> Tensor:
        """Fractions (batch, materials, rows, columns) of a pair (batch, 2, rows, columns) in HU."""
        rows, columns = pair.shape[2:]
        pair = functional.pad(pair, [0, -columns % self.patch, 0, -rows % self.patch], "replicate")
        low, high = pair.split(1, dim=1)
        level = (low + high) / 2
        with torch.autocast(pair.device.type, enabled=False) if self.narrow else nullcontext():
            context = self.backbone(_compressed((pair - self.centre_hu) / 200))
        output = self.detail(self._whitened(level, low - high), context)[:, :, :rows, :columns]
        level = torch.add(level[:, :, :rows, :columns], output[:, :1], alpha=LEVEL_STEP_HU)
        proportions = output[:, 1:].clamp(-15, 15).exp()
        with torch.autocast(pair.device.type, enabled=False):
            material_hu = self.pair_hu.mean(dim=1)
            level = level.minimum(densest_level(proportions, material_hu))
            return mix_to_level(proportions, level, material_hu)

    def _whitened(self, level: Tensor, difference: Tensor) -> Tensor:
        excess, difference = level - self.centre_hu, difference - self.centre_difference
        across = torch.sub(difference, excess.relu(), alpha=self.dense_slope)
        detail = level - gaussian_blur(level, 1.2)
        return _compressed(
            torch.cat([excess / 50, detail / 15, difference / 25, across / 8], dim=1)
        )


class DetailPath(nn.Module):
    """Convolutions that carry every pixel past the transformer's patches, guided by its features.

    Blocks of 2 x 2 pixels are folded into channels, which is where a CPU is quick.
    """

    def __init__(self, in_channels: int, out_channels: int, width: int, context_width: int) -> None:
        super().__init__()

        def conv(before: int, stride: int = 1) -> nn.Sequential:
            return nn.Sequential(nn.Conv2d(before, width, 3, stride, 1), nn.ReLU(inplace=True))

        self.fine = conv(4 * in_channels)
        self.down = nn.Sequential(conv(width, stride=2), conv(width))
        self.guide = nn.Conv2d(context_width, width, 1)
        self.coarse = conv(width)
        self.merge = conv(width)
        self.head = nn.Conv2d(width, 4 * out_channels, 3, padding=1)

    def forward(self, image: Tensor, context: Tensor) -> Tensor:
        """fp32 (batch, out_channels, rows, columns); rows and columns are multiples of 4."""
        folded = functional.pixel_unshuffle(image, 2).contiguous(memory_format=torch.channels_last)
        fine = self.fine(folded)
        coarse = self.down(fine)
        coarse = self.coarse(coarse + functional.interpolate(self.guide(context), coarse.shape[2:]))
        merged = self.merge(fine + functional.interpolate(coarse, scale_factor=2.0))
        return functional.pixel_shuffle(self.head(fine + merged).contiguous(), 2).float()


def _compressed(values: Tensor) -> Tensor:
    """Linear near zero and a square root far from it, like asinh but several times cheaper."""
    return values * (1 + values.abs()).rsqrt()
