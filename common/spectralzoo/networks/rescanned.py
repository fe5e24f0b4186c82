"""Rid breast scans of their artefacts, by scanning each answer in simulation and correcting it."""

import torch
from torch import Tensor, nn

from spectralzoo.networks.mmdx import MMDX

SCANNER_SHAPE = (512, 512)


def first_state(pair: Tensor) -> Tensor:
    """The state before any answer: all of the pair (..., 2, rows, columns) is unexplained."""
    return torch.cat([pair, torch.zeros_like(pair), torch.zeros_like(pair)], dim=-3)


def next_state(pair: Tensor, fractions: Tensor) -> Tensor:
    """What a scan of the fractions leaves of the pair, and then the fractions: (batch, 6, ...)."""
    from spectralzoo.simulation import breast  # Its projector is slow to import.

    scanned = breast.to_hu(breast.scan_breasts(fractions[:, 1:].numpy(force=True)))
    return torch.cat([pair - torch.from_numpy(scanned).to(pair), fractions], dim=1)


class Rescanned(nn.Module):
    """MMDX on a pair from the breast phantom's scanner, and so many rounds of its corrector.

    Images of another size cannot be from that scanner, and are not rescanned. In training, it takes
    crops of states in place of pairs, and one step from each.
    """

    def __init__(self, decomposer: MMDX, rescans: int) -> None:
        super().__init__()
        self.decomposer, self.rescans = decomposer, rescans

    def forward(self, pair: Tensor, pair_hu: Tensor) -> Tensor:
        """Fractions (batch, materials, rows, columns); scans are quickest in batches of 16."""
        if self.training:
            return self.step(pair, pair_hu)
        fractions = self.step_by_slice(first_state(pair), pair_hu)
        for _ in range(self.rescans if pair.shape[2:] == SCANNER_SHAPE else 0):
            with torch.autocast(pair.device.type, enabled=False):
                state = next_state(pair, fractions)
            fractions = self.step_by_slice(state, pair_hu)
        return fractions

    def step(self, states: Tensor, pair_hu: Tensor) -> Tensor:
        """The first answer for states that have none, and a corrected one for the others."""
        residual, before = states[:, :2], states[:, 2:]
        answered, after = before.flatten(1).any(dim=1), torch.empty_like(before)
        if not answered.all():
            after[~answered] = self.decomposer(residual[~answered], pair_hu)
        if answered.any():
            assert self.decomposer.corrector is not None
            after[answered] = self.decomposer.corrector(
                before[answered], residual[answered], pair_hu
            )
        return after

    def step_by_slice(self, states: Tensor, pair_hu: Tensor) -> Tensor:
        """As `step`, in the memory that one slice takes."""
        return torch.cat([self.step(state, pair_hu) for state in states.split(1)])
