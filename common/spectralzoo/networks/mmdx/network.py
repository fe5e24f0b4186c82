"""The MMDX network."""

import zlib
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.mmdx.backbone import Backbone, BackboneSize
from spectralzoo.networks.mmdx.corrector import Corrector
from spectralzoo.networks.precision import FullPrecision
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.consistency import densest_level, mix_to_level
from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.pair_geometry import dense_slope, energy_map, water_like
from spectralzoo.physics.tissue_model import mix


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


def materials_id(basis: Basis) -> int:
    """A checksum of the materials' names and order, by which weights say what they are for."""
    return zlib.crc32(" ".join(basis.materials).encode())


class MMDX(nn.Module):
    """Decompose a dual-energy pair of any size into volume fractions, which lie on the simplex.

    The network denoises the pair's mean and says in what proportions the materials are present.
    The fractions are the mixture with that mean, so they keep the HU. Where beam hardening makes
    the HU untrue, it gives the fractions directly, and has a `Corrector` for rescans.

    Args:
        basis: the materials.
        preset: ``compact`` or ``paper``.
        xfam, cwvit: False to leave that block out, for its ablation.
    """

    LEVEL_STEP_HU: Final[float] = 20.0
    # Blur and hardening leave a speck of one pixel about half its HU.
    MOST_SPECK_GAIN: Final[float] = 3.0

    def __init__(
        self, basis: Basis, preset: str = "compact", xfam: bool = True, cwvit: bool = True
    ) -> None:
        super().__init__()
        size = PRESETS[preset]
        materials = len(basis.materials)
        self.patch, self.narrow = size.backbone.patch, size.narrow
        self.beam_hardened = basis.beam_hardened
        self.backbone = Backbone(size.backbone, materials, xfam, cwvit)
        context_width = size.backbone.widths[0]
        if self.beam_hardened:  # Streaks and blur take more to undo than noise.
            self.detail = DetailPath(6, materials, 2 * size.detail_width, context_width)
        else:
            self.detail = DetailPath(4, materials + 1, size.detail_width, context_width)
        self.corrector = Corrector() if self.beam_hardened else None
        self.pair_hu: Tensor
        self.register_buffer("pair_hu", torch.from_numpy(basis.pair_hu).float())
        self.register_buffer("materials_id", torch.tensor(materials_id(basis)))
        use_channels_last(self)

    def forward(self, pair: Tensor, pair_hu: Tensor | None = None) -> Tensor:
        """Fractions (batch, materials, rows, columns) of a pair (batch, 2, rows, columns) in HU.

        Args:
            pair_hu: the materials in this pair, (materials, 2), if not as in the training.
        """
        with FullPrecision(pair):
            pair, own_hu = self._at_own_energies(pair, self.pair_hu if pair_hu is None else pair_hu)
        rows, columns = pair.shape[2:]
        pair = functional.pad(pair, [0, -columns % self.patch, 0, -rows % self.patch], "replicate")
        low, high = pair.split(1, dim=1)
        level = (low + high) / 2
        with FullPrecision(pair, self.narrow):
            context = self.backbone(_compressed((pair - water_like(self.pair_hu).mean()) / 200))
        output = self.detail(self._whitened(level, low - high), context)[:, :, :rows, :columns]
        level = level[:, :, :rows, :columns]
        if self.beam_hardened:
            return self._hardened_fractions(output, level)
        return self._mixed_fractions(output, level, own_hu)

    def _mixed_fractions(self, output: Tensor, level: Tensor, pair_hu: Tensor) -> Tensor:
        """The first output corrects the level, and the others are proportions."""
        level = torch.add(level, output[:, :1], alpha=self.LEVEL_STEP_HU)
        proportions = output[:, 1:].clamp(-15, 15).exp()
        with FullPrecision(level):
            material_hu = pair_hu.mean(dim=1)
            level = level.minimum(densest_level(proportions, material_hu))
            fractions = mix_to_level(proportions, level, material_hu)
        return fractions

    def _hardened_fractions(self, output: Tensor, level: Tensor) -> Tensor:
        """The last material's specks scale with their own HU, and the others share the rest."""
        tissue_hu = water_like(self.pair_hu).mean()
        linear = (level - tissue_hu).relu() / (self.pair_hu[-1].mean() - tissue_hu)
        specks = (linear * self.MOST_SPECK_GAIN * output[:, -1:].sigmoid()).clamp(max=1)
        return torch.cat([(1 - specks) * output[:, :-1].softmax(dim=1), specks], dim=1)

    def _at_own_energies(self, pair: Tensor, pair_hu: Tensor) -> tuple[Tensor, Tensor]:
        pair_hu = pair_hu.to(self.pair_hu)
        if torch.equal(pair_hu, self.pair_hu):
            return pair, self.pair_hu
        matrix, offset = energy_map(pair_hu, self.pair_hu)
        return mix(pair, matrix) + offset[:, None, None], pair_hu @ matrix + offset

    def _whitened(self, level: Tensor, difference: Tensor) -> Tensor:
        """The pair around the material nearest to water, along and across the denser ones."""
        centre = water_like(self.pair_hu)
        excess, difference = level - centre.mean(), difference - (centre[0] - centre[1])
        across = difference - excess.relu() * dense_slope(self.pair_hu)
        detail = level - gaussian_blur(level, 1.2)
        whitened = _compressed(
            torch.cat([excess / 50, detail / 15, difference / 25, across / 8], dim=1)
        )
        if not self.beam_hardened:
            return whitened
        # Undoing the blur of a speck is a linear task, which the compression would bend.
        return torch.cat([whitened / 2, excess / 400, detail / 200], dim=1)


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
