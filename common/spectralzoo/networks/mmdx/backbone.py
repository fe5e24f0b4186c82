"""MMDX's dual-energy encoder, XFAM skips and class-wise decoder (the paper's figure 8A)."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import TokenConv, as_image, as_tokens
from spectralzoo.networks.mmdx.blocks import TransformerBlock
from spectralzoo.networks.mmdx.xfam import XFAM, PlainSkip


@dataclass(frozen=True)
class BackboneSize:
    """Four stages, finest first. The first has one token per ``patch`` x ``patch`` pixels."""

    patch: int
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    heads: tuple[int, ...]
    mlp_ratios: tuple[int, ...]
    pool_size: int


class Backbone(nn.Module):
    """Both energies go through one encoder; the decoder mirrors its depths."""

    def __init__(self, size: BackboneSize, materials: int, xfam: bool, cwvit: bool) -> None:
        super().__init__()

        def blocks(stage: int, classes: int | None) -> nn.Sequential:
            shape = (size.widths[stage], size.heads[stage], size.mlp_ratios[stage], size.pool_size)
            layers = [TransformerBlock(*shape, classes) for _ in range(size.depths[stage])]
            return nn.Sequential(*layers, nn.LayerNorm(size.widths[stage]))

        self.encoder = nn.ModuleList()
        for stage, (before, width) in enumerate(pairwise((1, *size.widths))):
            stride = 2 if stage else size.patch
            embed = TokenConv(before, width, 2 * stride - 1, stride, padding=stride - 1)
            self.encoder.append(nn.Sequential(embed, nn.LayerNorm(width), blocks(stage, None)))
        self.skips = nn.ModuleList((XFAM if xfam else PlainSkip)(width) for width in size.widths)
        classes = materials if cwvit else None
        self.decoder = nn.ModuleList(blocks(stage, classes) for stage in range(len(size.widths)))
        self.narrow = nn.ModuleList(
            nn.Linear(below, width) for width, below in pairwise(size.widths)
        )

    def forward(self, pair: Tensor) -> Tensor:
        """(batch, 2, rows, columns) to (batch, widths[0], rows / patch, columns / patch)."""
        tokens = pair.transpose(0, 1).flatten(0, 1)[..., None]
        merged = []
        for encode, skip in zip(self.encoder, self.skips):  # noqa: B905
            tokens = encode(tokens)
            low, high = tokens.chunk(2)
            merged.append(skip(low, high))
        # Written out, since TorchScript cannot run through modules backwards.
        tokens = self.decoder[3](merged[3])
        tokens = self.decoder[2](_added(merged[2], self.narrow[2](tokens)))
        tokens = self.decoder[1](_added(merged[1], self.narrow[1](tokens)))
        tokens = self.decoder[0](_added(merged[0], self.narrow[0](tokens)))
        return as_image(tokens)


def _added(tokens: Tensor, coarser: Tensor) -> Tensor:
    enlarged = functional.interpolate(as_image(coarser), tokens.shape[1:3], mode="nearest-exact")
    return tokens + as_tokens(enlarged)
