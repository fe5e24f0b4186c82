"""The DECT generation network."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.generator.unet import UNetSize, VMambaUNet
from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.precision import FullPrecision
from spectralzoo.networks.windows import WINDOW_COUNT, hu_windows
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.tissue_model import estimate_pair

CONTEXT_CHANNELS = 3


@dataclass(frozen=True)
class Preset:
    """A size of the generator.

    Attributes:
        pixel_mm: the pixel size at which the U-Net looks; None for the scan's own.
        free_term: whether the U-Net also adds to ``low - high`` directly, in any way it likes.
    """

    unet: UNetSize
    pixel_mm: float | None
    free_term: bool


PRESETS = {
    "paper": Preset(
        UNetSize((24, 48), (96, 192, 384, 768), (2, 2, 9, 2), (2, 2, 9, 2), states=16, expansion=2),
        pixel_mm=None,
        free_term=True,
    ),
    "compact": Preset(
        UNetSize((16, 32), (48, 64, 96, 128), (1, 1, 1, 1), (1, 1, 1, 1), states=1, expansion=0.5),
        pixel_mm=2.0,
        free_term=False,
    ),
}


class DectGenerator(nn.Module):
    """Make a 100 / Sn140 kVp pair of a single-energy scan of any size and voltage.

    The U-Net reads anatomy: is this skeleton, has it taken up contrast, is it fat? The answers
    turn each pixel's own HU into ``low - high``. The pair is built around the scan, so it always
    gives the scan back.

    Args:
        basis: air, adipose, muscle, bone and iodine, in this order.
        preset: ``compact`` or ``paper``.
        learn_basis: whether training may move the materials' HU, to suit measured pairs.
    """

    def __init__(self, basis: Basis, preset: str = "compact", learn_basis: bool = False) -> None:
        super().__init__()
        size = PRESETS[preset]
        self.pixel_mm, self.free_term = size.pixel_mm, size.free_term
        self.unet = VMambaUNet(WINDOW_COUNT, CONTEXT_CHANNELS + size.free_term, size.unet)
        self.pair_hu: Tensor
        self.register_buffer("pair_hu", torch.from_numpy(basis.pair_hu).float())
        # One value per material, in units that make an optimiser's steps equally large for each.
        self.basis_shift = nn.Parameter(torch.zeros(len(basis.materials), 1), learn_basis)
        use_channels_last(self)

    def forward(
        self,
        scan: Tensor,
        low_weight: float | Tensor = 0.5,
        pixel_mm: tuple[float, float] = (0.8, 0.8),
    ) -> Tensor:
        """The pair (batch, 2, rows, columns) of axial slices (batch, 1, rows, columns), in HU.

        Args:
            low_weight: the scan's voltage, as from ``Basis.low_weight``.
            pixel_mm: the step between rows and between columns.
        """
        weight = low_weight if isinstance(low_weight, Tensor) else scan.new_full([1], low_weight)
        return self.estimate(scan, weight.to(scan).view(-1), pixel_mm)["pair"]

    def estimate(
        self, scan: Tensor, low_weight: Tensor, pixel_mm: tuple[float, float]
    ) -> dict[str, Tensor]:
        """The ``pair`` and its ``context`` logits; ``low_weight`` is (batch,) or (1,)."""
        logits = self._read_anatomy(scan, pixel_mm)
        with FullPrecision(scan):
            context = logits[:, :-1] if self.free_term else logits
            pair = estimate_pair(scan, context.sigmoid(), self._shifted_pair_hu(), low_weight)
            if self.free_term:
                weight = low_weight.view(-1, 1, 1, 1)
                pair = pair + 10 * logits[:, -1:] * torch.cat([1 - weight, -weight], dim=1)
        return {"pair": pair, "context": context}

    def _read_anatomy(self, scan: Tensor, pixel_mm: tuple[float, float]) -> Tensor:
        size = list(scan.shape[2:])
        seen = scan.clamp(-1024, 3000)
        if self.pixel_mm is not None:
            extents_mm = [size[0] * pixel_mm[0], size[1] * pixel_mm[1]]
            working = [max(int(round(mm / self.pixel_mm)), 1) for mm in extents_mm]  # noqa: RUF046
            seen = functional.interpolate(seen, working, mode="bilinear", antialias=True)
        rows, columns = seen.shape[2:]
        spare_rows, spare_columns = -rows % self.unet.STRIDE, -columns % self.unet.STRIDE
        top, left = spare_rows // 2, spare_columns // 2
        padding = [left, spare_columns - left, top, spare_rows - top]
        logits = self.unet(hu_windows(functional.pad(seen, padding, value=-1000.0)))
        logits = logits[:, :, top : top + rows, left : left + columns].float().contiguous()
        return functional.interpolate(logits, size, mode="bilinear")

    def _shifted_pair_hu(self) -> Tensor:
        scale = 5 + 0.1 * (self.pair_hu[:, :1] - self.pair_hu[:, 1:]).abs()
        return self.pair_hu + self.basis_shift * scale * torch.tensor([1, -1]).to(scale)
