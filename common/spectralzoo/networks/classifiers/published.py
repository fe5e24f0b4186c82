"""The MMDX paper's four 3D backbones, from MONAI's blocks."""

from typing import Any

from monai.networks.nets import DenseNet121, ResNet, ResNetBottleneck
from monai.networks.nets.swin_unetr import (
    PatchMergingV2,
    SwinTransformerBlock,
    compute_mask,
    get_window_size,
)
from torch import Tensor, nn
from torch.nn import functional

_SMALLEST_SIDE = 32
_GROUPS = 32


def resnet50(channels: int) -> tuple[nn.Module, int]:
    """The backbone, and the number of its features."""
    return _residual(ResNetBottleneck, channels)


def resnext50(channels: int) -> tuple[nn.Module, int]:
    """ResNeXt50 32x4d. MONAI's own has squeeze-and-excitation, which the paper's has not."""
    return _residual(_GroupedBottleneck, channels)


def densenet121(channels: int) -> tuple[nn.Module, int]:
    network = DenseNet121(spatial_dims=3, in_channels=channels, out_channels=1)
    return nn.Sequential(_Enlarge(), network.features, nn.ReLU()), 1024


def swin(channels: int) -> tuple[nn.Module, int]:
    """Swin-T. MONAI's whole network halves its map once more, and needs einops."""
    stages = [_SwinStage(96 << n, depth, 3 << n, n > 0) for n, depth in enumerate((2, 2, 6, 2))]
    return nn.Sequential(_Enlarge(), _Swin(channels, stages)), 768


class _Enlarge(nn.Module):
    """Stretch an axis that is too short to be halved five times."""

    def forward(self, image: Tensor) -> Tensor:
        size = [max(length, _SMALLEST_SIDE) for length in image.shape[2:]]
        return functional.interpolate(image, size, mode="trilinear")


class _GroupedBottleneck(ResNetBottleneck):
    def __init__(self, in_planes: int, planes: int, stride: int = 1, **options: Any) -> None:
        super().__init__(in_planes, planes, stride=stride, **options)
        width = 2 * planes
        self.conv1 = nn.Conv3d(in_planes, width, 1, bias=False)
        self.conv2 = nn.Conv3d(width, width, 3, stride, 1, groups=_GROUPS, bias=False)
        self.conv3 = nn.Conv3d(width, self.expansion * planes, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm3d(width), nn.BatchNorm3d(width)


def _residual(block: type[ResNetBottleneck], channels: int) -> tuple[nn.Module, int]:
    net = ResNet(
        block, [3, 4, 6, 3], [64, 128, 256, 512], n_input_channels=channels, conv1_t_stride=2
    )
    stem = [net.conv1, net.bn1, net.act, net.maxpool]
    return nn.Sequential(_Enlarge(), *stem, net.layer1, net.layer2, net.layer3, net.layer4), 2048


class _SwinStage(nn.Module):
    """On tokens (cases, slices, rows, columns, width)."""

    WINDOW, SHIFT = (7, 7, 7), (3, 3, 3)

    def __init__(self, width: int, depth: int, heads: int, merges: bool) -> None:
        super().__init__()
        self.merge = PatchMergingV2(width // 2) if merges else nn.Identity()
        self.blocks = nn.ModuleList(
            SwinTransformerBlock(width, heads, self.WINDOW, self.SHIFT if n % 2 else (0, 0, 0))
            for n in range(depth)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.merge(tokens)
        window, shift = get_window_size(tokens.shape[1:4], self.WINDOW, self.SHIFT)
        padded = [n + -n % step for n, step in zip(tokens.shape[1:4], window, strict=True)]
        mask = compute_mask(padded, window, shift, tokens.device)
        for block in self.blocks:
            tokens = block(tokens, mask)
        return tokens


class _Swin(nn.Module):
    def __init__(self, channels: int, stages: list[_SwinStage]) -> None:
        super().__init__()
        self.patches = nn.Conv3d(channels, 96, 4, stride=4)
        self.stages = nn.Sequential(nn.LayerNorm(96), *stages, nn.LayerNorm(768))

    def forward(self, image: Tensor) -> Tensor:
        return self.stages(self.patches(image).movedim(1, -1)).movedim(-1, 1)
