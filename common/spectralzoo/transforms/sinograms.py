"""Prepare batches of raw data, (cases, 1, rows, views, channels), and of the CT beside them."""

from collections.abc import Mapping

import torch
from monai.transforms import Transform
from torch import Tensor

#: Widths, in cycles a turn, of the low-pass filters along the views. Each makes one channel.
HARMONICS = (5.0, 2.0, 0.5)

_PER_WATER = 50.0
_BODY_INTEGRAL = 3.0


def filter_window(window: Tensor) -> Tensor:
    """Bring a lesion out of the anatomy that crosses its following crop; one channel to three.

    A ramp along the channels removes what is broad. Along the views, the lesion stands still while
    all else sweeps by, the faster the further away it lies, so a low-pass filter removes that.
    """
    views, channels = window.shape[-2:]
    place = torch.linspace(0, 1, channels)
    ends = window[..., :2].mean(-1, keepdim=True), window[..., -2:].mean(-1, keepdim=True)
    lags = torch.arange(channels)[:, None] - torch.arange(channels)
    shepp_logan = 2 / (torch.pi**2 * (1 - 4 * lags**2))
    ramped = (window - torch.lerp(*ends, place)) @ (_PER_WATER * shepp_logan)
    passed = torch.exp(-0.5 * (torch.arange(views + 1) / torch.tensor(HARMONICS)[:, None]) ** 2)
    spectrum = torch.fft.rfft(_whole_turn(ramped), dim=-2) * passed[:, None, :, None]
    return torch.fft.irfft(spectrum, dim=-2)[..., :views, :]


class PrepareInputsd(Transform):
    """Scale a batch's ``raw``, and its ``cube`` and ``whole`` in HU if it has them.

    Args:
        following: Whether ``raw`` is a following crop, to be filtered by `filter_window`.
    """

    ct_channels = 1

    def __init__(self, following: bool) -> None:
        self.following = following
        self.raw_channels = len(HARMONICS) if following else 1

    def __call__(self, data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        raw = filter_window(data["raw"]) if self.following else data["raw"] / _BODY_INTEGRAL - 1
        images = {key: (data[key] / 1000).clamp(-1, 1) for key in data.keys() & {"cube", "whole"}}
        return {**data, **images, "raw": raw}


class RandomTurnd(Transform):
    """Show each case as if it lay turned or mirrored: exactly, with no interpolation.

    Args:
        following: Whether ``raw`` is a following crop. No other raw data can be turned.
    """

    def __init__(self, following: bool) -> None:
        self.following = following

    def __call__(self, data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        turned = dict(data)
        if self.following:
            cases, views = len(data["raw"]), data["raw"].shape[-2]
            first, way = torch.randint(2 * views, (cases, 1)), 2 * torch.randint(2, (cases, 1)) - 1
            order = (first + way * torch.arange(views)) % (2 * views)
            raw = _whole_turn(data["raw"]).take_along_dim(order[:, None, None, :, None], dim=-2)
            turned["raw"] = _either(raw, raw.flip(2))
        for key in sorted(data.keys() & {"cube", "whole"}):
            image = _either(data[key], data[key].transpose(3, 4))
            for axis in (2, 3, 4):
                image = _either(image, image.flip(axis))
            turned[key] = image
        return turned


def _whole_turn(half: Tensor) -> Tensor:
    """Half a turn on, a parallel beam sees the mirror image."""
    return torch.cat([half, half.flip(-1)], dim=-2)


def _either(one: Tensor, other: Tensor) -> Tensor:
    return torch.where(torch.rand(len(one), 1, 1, 1, 1) < 0.5, one, other)
