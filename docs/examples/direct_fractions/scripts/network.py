"""A small U-Net that goes from one energy straight to fractions."""

from monai.networks.nets import UNet
from torch import Tensor, nn


class DirectFractions(nn.Module):
    """HU (batch, 1, rows, columns) to fractions (batch, materials, rows, columns)."""

    def __init__(self, materials: int) -> None:
        super().__init__()
        self.unet = UNet(2, 1, materials, (16, 32), strides=(2,), num_res_units=1, norm=None)

    def forward(self, hu: Tensor) -> Tensor:
        rows, columns = hu.shape[2:]
        even = nn.functional.pad((hu / 100).asinh(), (0, columns % 2, 0, rows % 2), "replicate")
        return self.unet(even)[:, :, :rows, :columns].float().softmax(dim=1)
