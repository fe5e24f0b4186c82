"""Rid breast scans of their artefacts, by scanning a first answer in simulation."""

import torch
from torch import Tensor, nn

from spectralzoo.physics.tissue_model import mix


def without_artefacts(pair: Tensor, fractions: Tensor, pair_hu: Tensor) -> Tensor:
    """A pair (batch, 2, 512, 512) less the streaks, cupping and blur that these fractions cause.

    What remains are the artefacts of their error alone.
    """
    from spectralzoo.simulation import breast  # Its projector is slow to import.

    scanned = breast.to_hu(breast.scan_breasts(fractions[:, 1:].numpy(force=True)))
    return pair - torch.from_numpy(scanned).to(pair) + mix(fractions, pair_hu.to(fractions))


class Rescanned(nn.Module):
    """Decompose a pair from the breast phantom's scanner, take out its artefacts, and repeat.

    Images of another size cannot be from that scanner, and are decomposed once, as are the crops
    in training.
    """

    SIZE = (512, 512)

    def __init__(self, decomposer: nn.Module, rescans: int) -> None:
        super().__init__()
        self.decomposer, self.rescans = decomposer, rescans

    def forward(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        """Fractions (batch, materials, rows, columns); scans are quickest in batches of 16."""
        if self.training:
            return self.decomposer(pair, pair_hu)
        fractions = self.once(pair, pair_hu)
        for _ in range(self.rescans if pair.shape[2:] == self.SIZE else 0):
            with torch.autocast(pair.device.type, enabled=False):
                cleaner = without_artefacts(pair, fractions, pair_hu)
            fractions = self.once(cleaner, pair_hu)
        return fractions

    def once(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        """The decomposer alone, slice by slice."""
        return torch.cat([self.decomposer(one, pair_hu) for one in pair.split(1)])
