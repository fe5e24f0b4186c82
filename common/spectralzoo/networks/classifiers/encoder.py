"""Somebody else's pretrained encoder as a backbone."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

_SMALLEST_SIDE = 64

# The axes and the channels that an encoder may take, in the order in which they are tried.
_FORMS = ((3, 1), (2, 3), (2, 1), (3, 3))


class EncoderBackbone(nn.Module):
    """Feeds an encoder whole volumes or single slices, whichever it takes.

    Args:
        encoder: Maps images within [-1, 1] to features: a vector, tokens, or a map.
        channels: Of our input. A learned mix, which starts as the first, makes the encoder's.
        frozen: Whether the encoder stays as it is, as for a linear probe.

    Raises:
        ValueError: The encoder runs on neither.
    """

    def __init__(self, encoder: nn.Module, channels: int, frozen: bool) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        for parameter in encoder.parameters():  # TorchScript has no call for all at once.
            parameter.requires_grad_(not frozen)
        self.axes, taken, self.width = self._form()
        self.mix = nn.Conv3d(channels, taken, 1, bias=False)
        with torch.no_grad():
            self.mix.weight.zero_()[:, 0] = 1
        self.mix.requires_grad_(not frozen)
        self.norm = nn.BatchNorm3d(self.width, affine=False)

    def train(self, mode: bool = True) -> Self:
        """The encoder keeps its own statistics, which a small table would only spoil."""
        super().train(mode)
        self.encoder.eval()
        return self

    def forward(self, image: Tensor) -> Tensor:
        size = [max(length, _SMALLEST_SIDE) for length in image.shape[2:]]
        if self.axes == 3:
            image = functional.interpolate(self.mix(image), size, mode="trilinear")
            return self.norm(_as_map(self.encoder(image), 3))
        slices = self.mix(image).transpose(1, 2).flatten(0, 1)
        maps = _as_map(self.encoder(functional.interpolate(slices, size[1:], mode="bilinear")), 2)
        return self.norm(maps.unflatten(0, (len(image), -1)).transpose(1, 2))

    @torch.no_grad()
    def _form(self) -> tuple[int, int, int]:
        for axes, channels in _FORMS:
            try:
                found = self.encoder(torch.zeros(2, channels, *[_SMALLEST_SIDE] * axes))
                return axes, channels, _as_map(found, axes).shape[1]
            except AssertionError, RuntimeError, ValueError, torch.jit.Error:
                continue
        raise ValueError("takes neither volumes nor slices of one or three channels")


def _as_map(output: Any, axes: int) -> Tensor:
    """An encoder's deepest output as (images, width) and then `axes` axes of space."""
    output = getattr(output, "last_hidden_state", output)
    features = output[-1] if isinstance(output, list | tuple) else output
    if features.ndim == 3:  # Tokens, of which the last square number are the patches.
        side = int(features.shape[1] ** (1 / axes) + 1e-6)
        return features[:, -(side**axes) :].transpose(1, 2).unflatten(2, [side] * axes)
    return features.reshape(*features.shape, *[1] * (2 + axes - features.ndim))
