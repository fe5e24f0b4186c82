"""Correct fractions by what a simulated scan of them leaves unexplained."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.physics.filters import gaussian_blur

# The breast's materials are air, adipose, glands and specks. Glands take what the others leave.
HOST, GUESTS = 2, [0, 3, 1]
# Scanning and reconstructing leaves one pixel a little over half of its contrast.
FIRST_GAIN = 1.5
QUIET_HU = 0.5


class Corrector(nn.Module):
    """One step of a learned iteration, whose changes shrink with the residual.

    A linear filter undoes the blur of the residual. Convolutions say which material it belongs to,
    and take out the streaks. Since the step scales with the residual, a right answer stays right.
    """

    def __init__(self, width: int = 48, depth: int = 2) -> None:
        super().__init__()
        guests = len(GUESTS)
        self.unblur = nn.Conv2d(2, guests, 3, padding=1, bias=False)
        nn.init.zeros_(self.unblur.weight)
        self.stem = nn.Conv2d(4 * 7, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, width, 3, padding=1),
            )
            for _ in range(depth)
        )
        self.head = nn.Conv2d(width, 4 * 2 * guests, 1)
        nn.init.zeros_(self.head.weight)

    @property
    def is_trained(self) -> bool:
        """False while the head is as it started, as after a training without rescans."""
        return bool(self.head.weight.any())

    @torch.jit.unused  # Rescans are simulated outside the network, and cannot be exported.
    def forward(self, fractions: Tensor, residual: Tensor, pair_hu: Tensor) -> Tensor:
        """Better fractions (batch, 4, rows, columns), from a residual pair in HU."""
        rows, columns = residual.shape[2:]
        with torch.autocast(fractions.device.type, enabled=False):
            contrast_hu = (pair_hu[GUESTS] - pair_hu[HOST]).mean(dim=1)[:, None, None]
            level = residual.mean(dim=1, keepdim=True)
            size_hu = gaussian_blur(level.abs(), 2.0) + QUIET_HU
            sharp = FIRST_GAIN * level + self.unblur(residual)
            guests = fractions[:, GUESTS]
            features = [
                guests[:, :1].sqrt() * 2,
                (guests[:, 1:2] * 30).sqrt(),
                guests[:, 2:] * 4 - 2,
                torch.cat([level, residual.diff(dim=1) / 2], dim=1) / size_hu,
                (level / 20).asinh(),
                (size_hu / 4).log(),
            ]
        even = functional.pad(torch.cat(features, dim=1), [0, columns % 2, 0, rows % 2])
        folded = functional.pixel_unshuffle(even, 2)
        hidden = self.stem(folded.contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        output = functional.pixel_shuffle(self.head(hidden).contiguous(), 2).float()
        share, shift = output[:, :, :rows, :columns].chunk(2, dim=1)
        change_hu = share.sigmoid() * sharp + shift * size_hu.minimum(contrast_hu.abs() / 3)
        return _on_simplex(guests + change_hu / contrast_hu)


def _on_simplex(guests: Tensor) -> Tensor:
    """Each guest takes what it can of the room that is left."""
    room, kept = torch.ones_like(guests[:, 0]), {}
    for index, wanted in zip(GUESTS, guests.unbind(1), strict=True):
        kept[index] = _Limited.apply(wanted, room.detach())
        room = room - kept[index]
    return torch.stack([kept.get(index, room) for index in range(len(GUESTS) + 1)], dim=1)


class _Limited(torch.autograd.Function):
    """A clamp to [0, most] that passes the gradients which pull a value back within it.

    With none, a speck that was lost stays lost. With all, values drift outwards without end.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, most: Tensor) -> Tensor:
        limited = values.relu().minimum(most)
        ctx.save_for_backward(values - limited)
        return limited

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (excess,) = ctx.saved_tensors
        return gradient * (gradient * excess >= 0), None
