"""Gaussian smoothing, the model of a scanner's blur and of a local mean."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def gaussian_blur(images: Tensor, sigma_px: float, radius: int | None = None) -> Tensor:
    """Smooth the last two axes of (batch, channels, rows, columns), repeating the edge pixels."""
    radius = math.ceil(2.5 * sigma_px) if radius is None else radius
    if radius == 0:
        return images
    taps = [math.exp(-0.5 * (offset / sigma_px) ** 2) for offset in range(-radius, radius + 1)]
    total = sum(taps)
    smooth = functional.pad(images, [radius] * 4, mode="replicate")
    # On a CPU, shifted sums are several times faster than a convolution with so few channels.
    for axis in (2, 3):
        padded, size = smooth, images.shape[axis]
        smooth = padded.narrow(axis, 0, size) * (taps[0] / total)
        for start in range(1, len(taps)):
            smooth.add_(padded.narrow(axis, start, size), alpha=taps[start] / total)
    return smooth


def suppress_noise(images: Tensor, noise: float = 30.0, sigma_px: float = 1.0) -> Tensor:
    """Lee's filter: the local mean where the image varies by about ``noise``, itself at edges."""
    detail = images - gaussian_blur(images, sigma_px)
    variance = gaussian_blur(detail.square(), sigma_px)
    return torch.addcdiv(images, detail, variance / noise**2 + 1, value=-1)
