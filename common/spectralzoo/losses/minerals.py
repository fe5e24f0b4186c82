"""The loss of I-MultiEncFusion-Net (equations 7 and 8)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.minerals.hrnet import HRNet
from spectralzoo.networks.precision import mixed_precision


class MineralLoss(nn.Module):
    """The sum of each material's Huber loss, plus that of a trained HRNet's features.

    Args:
        hrnet: It is frozen, and not called if `hr_weight` is 0.
        delta: The error, in volume fraction, above which the Huber loss grows linearly. A lower one
            favours the median, and so drops pores that the scan barely resolves.
        knee: Above it an example's loss counts by its logarithm. The paper trains on one kind of
            scan; in our mix, the blurred and noisy examples would drown the sharp ones.
    """

    def __init__(
        self,
        hrnet: HRNet,
        huber_weight: float = 1.0,
        hr_weight: float = 0.1,
        delta: float = 0.3,
        knee: float = 0.00015,
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.hrnet = hrnet.eval().requires_grad_(False)
        self.huber_weight, self.hr_weight = huber_weight, hr_weight
        self.delta, self.knee, self.precision = delta, knee, precision

    def forward(self, fractions: Tensor, example: Mapping[str, Tensor]) -> Tensor:
        truth = example["fractions"]
        contested = _traded_among(fractions, (fractions > 0) | (truth > 0))
        losses = self.huber_weight * truth.shape[1] * self._huber(contested, truth)
        if self.hr_weight:
            with mixed_precision(truth.device, self.precision):
                found = self.hrnet.features(_traded_among(fractions, fractions > 0))
                wanted = self.hrnet.features(truth)
            losses = losses + self.hr_weight * self._huber(found.float(), wanted.float())
        return torch.log1p(losses / self.knee).mean()

    def _huber(self, found: Tensor, wanted: Tensor) -> Tensor:
        """Each example's mean, (batch,)."""
        return functional.huber_loss(found, wanted, "none", self.delta).mean(dim=(1, 2, 3))


def _traded_among(fractions: Tensor, is_present: Tensor) -> Tensor:
    """The same values, with a gradient that only trades among the materials that are present.

    The networks let gradients through to absent materials. Nothing pushes back there, so what
    either loss leaves over would drive their scores down until training breaks down.
    """
    change = (fractions - fractions.detach()) * is_present
    mean = change.sum(dim=1, keepdim=True) / is_present.sum(dim=1, keepdim=True)
    return fractions.detach() + change - mean * is_present
