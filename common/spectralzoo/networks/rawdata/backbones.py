"""ResNet, ResNeXt and DenseNet from MONAI's blocks, for inputs of any size.

Each function gives a backbone and the number of its features. ``paper`` is the published network.
``compact`` has the same blocks in three narrow stages, behind a stem that halves the input once.
"""

from typing import Any

from monai.networks.layers import Conv
from monai.networks.nets import DenseNet, DenseNet121, ResNet, ResNetBlock, ResNetBottleneck
from torch import Tensor, nn
from torch.nn import functional

PRESETS = ("compact", "paper")

_PAPER_WIDTHS = (64, 128, 256, 512)


def resnet18(channels: int, preset: str) -> tuple[nn.Module, int]:
    return _residual(ResNetBlock, (2, 2, 2, 2), (12, 24, 40), channels, preset)


def resnext18(channels: int, preset: str) -> tuple[nn.Module, int]:
    return _residual(_GroupedBlock, (2, 2, 2, 2), (12, 24, 40), channels, preset)


def resnet50_2d(channels: int, preset: str) -> tuple[nn.Module, int]:
    return _residual(ResNetBottleneck, (3, 4, 6, 3), (8, 12, 16), channels, preset, axes=2)


def densenet121(channels: int, preset: str) -> tuple[nn.Module, int]:
    net: Any
    if preset == "paper":
        net = DenseNet121(3, channels, 1)
    else:
        net = DenseNet(3, channels, 1, 16, growth_rate=12, block_config=(1, 2, 2), bn_size=2)
        net.features.conv0, net.features.pool0 = _small_stem(channels, 16, 3), nn.Identity()
    for name, module in net.features.named_children():
        if name.startswith("transition"):
            module.pool = _Halve()
    return nn.Sequential(net.features, nn.ReLU()), net.class_layers.out.in_features


BACKBONES = {"densenet121": densenet121, "resnet18": resnet18, "resnext18": resnext18}


class _GroupedBlock(ResNetBlock):
    """A basic block as a sum of narrow paths: 32 of them, or 4 at the compact widths."""

    def __init__(self, in_planes: int, planes: int, stride: int = 1, **options: Any) -> None:
        super().__init__(in_planes, planes, stride=stride, **options)
        paths = 32 if planes % 32 == 0 else 4
        self.conv1 = nn.Conv3d(in_planes, 2 * planes, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm3d(2 * planes)
        self.conv2 = nn.Conv3d(2 * planes, planes, 3, 1, 1, groups=paths, bias=False)


class _Halve(nn.Module):
    """Average pooling that leaves an axis of length 1 alone."""

    def forward(self, features: Tensor) -> Tensor:
        kernel = [min(length, 2) for length in features.shape[2:]]
        return functional.avg_pool3d(features.float(), kernel)


def _small_stem(channels: int, width: int, axes: int) -> nn.Module:
    return Conv[Conv.CONV, axes](channels, width, 3, stride=2, padding=1, bias=False)


def _residual(
    block: Any,
    depths: tuple[int, ...],
    compact_widths: tuple[int, int, int],
    channels: int,
    preset: str,
    axes: int = 3,
) -> tuple[nn.Module, int]:
    if preset == "paper":
        net = ResNet(block, list(depths), list(_PAPER_WIDTHS), axes, channels, conv1_t_stride=2)
        stem, stages = [net.conv1, net.bn1, net.act, net.maxpool], 4
    else:
        net = ResNet(block, [1] * 4, [*compact_widths, compact_widths[-1]], axes, channels)
        stem, stages = [_small_stem(channels, compact_widths[0], axes), net.bn1, net.act], 3
    layers = [net.layer1, net.layer2, net.layer3, net.layer4][:stages]
    return nn.Sequential(*stem, *layers), net.in_planes
