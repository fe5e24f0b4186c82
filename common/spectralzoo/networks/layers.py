"""Layers that the architectures share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class BatchNorm(nn.BatchNorm2d):
    """Also trains on one small patch, whose coarsest level is a single token with no variance."""

    def forward(self, image: Tensor) -> Tensor:
        has_variance = self.training and image.numel() > image.shape[1]
        return functional.batch_norm(
            image, self.running_mean, self.running_var, self.weight, self.bias, has_variance
        )


class TokenConv(nn.Conv2d):
    """A convolution of tokens laid out as (batch, rows, columns, channels), with no copy."""

    def forward(self, tokens: Tensor) -> Tensor:
        return as_tokens(self._conv_forward(as_image(tokens), self.weight, self.bias))


def as_tokens(image: Tensor) -> Tensor:
    """View (batch, channels, rows, columns) as (batch, rows, columns, channels)."""
    return image.permute(0, 2, 3, 1)


def as_image(tokens: Tensor) -> Tensor:
    """View (batch, rows, columns, channels) as (batch, channels, rows, columns)."""
    return tokens.permute(0, 3, 1, 2)


def use_channels_last(network: nn.Module) -> None:
    """Lay the convolutions' weights out as a CPU multiplies them fastest."""
    network.to(memory_format=torch.channels_last)


def conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    """A 3 x 3 convolution, batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
        BatchNorm(out_channels),
        nn.ReLU(inplace=True),
    )
