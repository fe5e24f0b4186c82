"""A backbone that trains on a CPU in seconds: 2D convolutions on slabs of three slices."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class SlabBackbone(nn.Module):
    """Features (cases, width, slabs, rows / 4, columns / 4) of a volume of any size.

    Args:
        centred: Whether the subject lies at the centre and has no orientation, as a lesion does.
            The network then reads only the inscribed disc, is told each pixel's distance from the
            centre, and out of training averages its features over turned and mirrored views.
    """

    def __init__(self, channels: int, centred: bool, widths: tuple[int, int, int] = (16, 32, 64)):
        super().__init__()
        first, second, self.width = widths
        self.centred = centred
        self.layers = nn.Sequential(
            *_unit(3 * channels + 1, first),
            nn.MaxPool2d(2, ceil_mode=True),
            *_unit(first, second),
            *_unit(second, second),
            nn.MaxPool2d(2, ceil_mode=True),
            *_unit(second, self.width),
            *_unit(self.width, self.width),
        )

    def forward(self, image: Tensor) -> Tensor:
        if self.training or not self.centred:
            return self._features(image)
        total = self._features(image).float()
        for axes in ([3], [4], [3, 4]):
            total = total + self._features(image.flip(axes)).flip(axes)
        for axes in ([2], [2, 3], [2, 4], [2, 3, 4]):
            turned = self._features(image.flip(axes).transpose(3, 4))
            total = total + turned.transpose(3, 4).flip(axes)
        return total / 8

    def _features(self, image: Tensor) -> Tensor:
        cases, channels, slices, rows, columns = image.shape
        if slices % 3:
            image = functional.pad(image, [0, 0, 0, 0, 0, -slices % 3], mode="replicate")
        slabs = image.transpose(1, 2).reshape(-1, 3 * channels, rows, columns)
        down = (torch.arange(rows, device=image.device) + 0.5) * 2 / rows - 1
        across = (torch.arange(columns, device=image.device) + 0.5) * 2 / columns - 1
        radius = torch.hypot(down[:, None], across) * float(self.centred)
        slabs = torch.cat([slabs, (2 - 3 * radius).expand_as(slabs[:, :1])], dim=1) * (radius <= 1)
        features = self.layers(slabs.contiguous(memory_format=torch.channels_last))
        return features.unflatten(0, [cases, -1]).transpose(1, 2)


def _unit(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
