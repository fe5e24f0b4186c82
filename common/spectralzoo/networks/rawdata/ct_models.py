"""The four CT models. Each gives logits for a cube about the lesion and a view of the whole scan.

Both are (cases, channels, slices, rows, columns), and only the second model reads the whole scan.
"""

import torch
from torch import Tensor, nn

from spectralzoo.networks.classifiers.pooling import PooledClassifier
from spectralzoo.networks.rawdata.backbones import resnet18, resnet50_2d


class MultiScale(nn.Module):
    """CTM1: a weighted ensemble on the central half, three quarters and whole of the cube."""

    def __init__(self, channels: int, classes: int, preset: str) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            PooledClassifier(*resnet18(channels, preset), classes) for _ in range(3)
        )
        self.shares = nn.Parameter(torch.zeros(3, 1, 1))

    def forward(self, cube: Tensor, whole: Tensor) -> Tensor:
        side, logits = cube.shape[-1], []
        for index, member in enumerate(self.members):
            low = side * (2 - index) // 8
            logits.append(member(cube[..., low : side - low, low : side - low, low : side - low]))
        return (self.shares.softmax(dim=0) * torch.stack(logits)).sum(dim=0)


class GlobalLocal(nn.Module):
    """CTM2: the lesion's features joined to those of the whole scan."""

    def __init__(self, channels: int, classes: int, preset: str) -> None:
        super().__init__()
        self.local, width = resnet18(channels, preset)
        self.context, _ = resnet18(channels, preset)
        self.head = nn.Linear(2 * width, classes)

    def forward(self, cube: Tensor, whole: Tensor) -> Tensor:
        maps = [self.local(cube), self.context(whole)]
        return self.head(torch.cat([features.mean(dim=(2, 3, 4)) for features in maps], dim=1))


class SingleScale(nn.Module):
    """CTM3: one ResNet18, which its ranking loss sets apart."""

    def __init__(self, channels: int, classes: int, preset: str) -> None:
        super().__init__()
        self.classifier = PooledClassifier(*resnet18(channels, preset), classes)

    def forward(self, cube: Tensor, whole: Tensor) -> Tensor:
        return self.classifier(cube)


class MultiView(nn.Module):
    """CTM4: one 2D ResNet50, averaged over the cube's nine planes of symmetry."""

    def __init__(self, channels: int, classes: int, preset: str) -> None:
        super().__init__()
        self.backbone, width = resnet50_2d(channels, preset)
        self.head = nn.Linear(width, classes)

    def forward(self, cube: Tensor, whole: Tensor) -> Tensor:
        features = self.backbone(nine_planes(cube).flatten(0, 1)).mean(dim=(2, 3))
        return self.head(features.unflatten(0, [len(cube), 9]).mean(dim=1))


def nine_planes(cube: Tensor) -> Tensor:
    """The three middle planes and the six diagonal ones, (cases, 9, channels, side, side)."""
    side, planes = cube.shape[-1], []
    for axis, one, other in [(2, 3, 4), (3, 2, 4), (4, 2, 3)]:
        planes.append(cube.narrow(axis, (side - 1) // 2, 2 - side % 2).mean(dim=axis))
        planes.append(cube.diagonal(dim1=one, dim2=other))
        planes.append(cube.flip(one).diagonal(dim1=one, dim2=other))
    return torch.stack(planes, dim=1)


CT_MODELS = {"ctm1": MultiScale, "ctm2": GlobalLocal, "ctm3": SingleScale, "ctm4": MultiView}
