"""Breast phantoms to train and score on: simulated ones, or the AAPM arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset
from tqdm import trange

from spectralzoo.io.aapm import read_aapm
from spectralzoo.io.errors import InputError
from spectralzoo.losses.decomposition import EachExampleAlike, SupervisedLoss
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.networks.rescanned import SCANNER_SHAPE, Rescanned, first_state, next_state
from spectralzoo.physics.bases import Basis
from spectralzoo.simulation.examples import Example
from spectralzoo.simulation.stream import Stream
from spectralzoo.workflows.training.anatomy_source import TEST_SEEDS, VALIDATION_SEEDS

PHANTOMS_PER_SCAN = 16
EXAMPLES_PER_RESCAN = 2000


class Breasts:
    """So many simulated phantoms, or else the AAPM arrays in a folder.

    Of those the last fifth is the test set, as in the paper, and the twentieth before it validates.
    """

    is_labelled = True
    slices_per_batch = PHANTOMS_PER_SCAN

    def __init__(self, basis: Basis, phantoms: int, folder: str | Path | None) -> None:
        self.basis, self.pair_hu, self.phantoms, self.folder = (
            basis,
            basis.pair_hu,
            phantoms,
            folder,
        )
        self.origin = "simulated" if folder is None else "aapm"

    def training(self, size: int, seed: int, decomposer: nn.Module) -> Dataset[Example]:
        assert isinstance(decomposer, Rescanned)
        phantoms = self._examples(0, self.phantoms, share=(0, 0.75))
        return BreastCrops(phantoms, size, seed, decomposer, torch.from_numpy(self.pair_hu).float())

    def validation(self) -> Sequence[Example]:
        return self._examples(VALIDATION_SEEDS, max(self.phantoms // 12, 1), share=(0.75, 0.8))

    def test(self) -> Sequence[Example]:
        return self._examples(TEST_SEEDS, self.phantoms, share=(0.8, 1))

    def loss(self, progress: Callable[[int], float], boundary_weight: float) -> nn.Module:
        return EachExampleAlike(SupervisedLoss(self.basis, boundary_weight))

    def _examples(self, first_seed: int, number: int, share: tuple[float, float]) -> list[Example]:
        from spectralzoo.simulation import breast  # Its projector is slow to import.

        if self.folder is not None:
            start, stop = (round(edge * len(self._arrays[0])) for edge in share)
            if start == stop:
                raise InputError(f"{self.folder}: has too few phantoms to split; give at least 20.")
            batches = [tuple(array[start:stop] for array in self._arrays)]
        else:
            batches = []
            for start in trange(0, number, PHANTOMS_PER_SCAN, desc="Scanning phantoms", delay=2):
                seeds = range(number)[start : start + PHANTOMS_PER_SCAN]
                maps = np.stack([breast.breast_maps(first_seed + seed) for seed in seeds])
                batches.append((breast.scan_breasts(maps), maps))
        return [
            {
                "pair": torch.from_numpy(pair),
                "fractions": torch.from_numpy(np.vstack([1 - maps.sum(axis=0)[None], maps])).relu(),
                "pixel_mm": torch.tensor(breast.PIXEL_MM),
            }
            for pairs, batch in batches
            for pair, maps in zip(breast.to_hu(pairs), batch, strict=True)
        ]

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return read_aapm(Path(str(self.folder)))


class BreastCrops(Stream):
    """Random crops, half of them at specks, whose ``pair`` is a state of `Rescanned`.

    The later states come from the network's own answers. They are made anew, a few at a time, as it
    learns.
    """

    follows_network = True

    def __init__(
        self, phantoms: Sequence[Example], size: int, seed: int, network: Rescanned, pair_hu: Tensor
    ) -> None:
        self.phantoms, self.size, self.seed = phantoms, size, seed
        self.network, self.pair_hu = network, pair_hu
        self.specks = [phantom["fractions"][-1].nonzero().numpy() for phantom in phantoms]
        # Each phantom's state after so many rescans, from 1 up.
        self.states: list[dict[int, Tensor]] = [{} for _ in phantoms]

    def __iter__(self) -> Iterator[Example]:
        rescans = self.network.rescans * (self.phantoms[0]["pair"].shape[1:] == SCANNER_SHAPE)
        a_round = list(product(range(0, len(self.phantoms), PHANTOMS_PER_SCAN), range(rescans)))
        turns = cycle(a_round)
        # A resumed training first makes again the states that it had.
        for turn in islice(turns, min(self.passed_over // EXAMPLES_PER_RESCAN, len(a_round))):
            self._rescan(*turn)
        for index, number in enumerate(self.numbers(), start=1):
            if rescans and index % EXAMPLES_PER_RESCAN == 0:
                self._rescan(*next(turns))
            yield self._crop(
                np.random.default_rng([self.seed, number + 1]), is_first=index % 2 == 0
            )

    @torch.no_grad()
    def _rescan(self, start: int, done: int) -> None:
        group = slice(start, start + PHANTOMS_PER_SCAN)
        pairs = torch.stack([phantom["pair"] for phantom in self.phantoms[group]])
        latest = torch.stack([s[done] for s in self.states[group]]) if done else first_state(pairs)
        device = next(self.network.parameters()).device
        with mixed_precision(device):
            fractions = self.network.eval().step_by_slice(
                latest.to(device), self.pair_hu.to(device)
            )
        self.network.train()
        for states, state in zip(
            self.states[group], next_state(pairs, fractions.cpu()), strict=True
        ):
            states[done + 1] = state

    def _crop(self, rng: np.random.Generator, is_first: bool) -> Example:
        index = int(rng.integers(len(self.phantoms)))
        example, states, specks = dict(self.phantoms[index]), self.states[index], self.specks[index]
        is_first = is_first or not states
        if not is_first:
            example["pair"] = states[1 + int(rng.integers(len(states)))]
        spare = np.maximum(np.array(example["pair"].shape[1:]) - self.size, 0)
        top, left = rng.integers(spare + 1)
        if len(specks) and rng.random() < 0.5:
            top, left = np.clip(rng.choice(specks) - rng.integers(self.size, size=2), 0, spare)
        # The views lie symmetrically, so a turned or mirrored scan is a scan too.
        turns, mirrored = int(rng.integers(4)), rng.random() < 0.5
        for key in ("pair", "fractions"):
            crop = example[key][:, top : top + self.size, left : left + self.size]
            crop = crop.rot90(turns, (1, 2))
            example[key] = crop.flip(2) if mirrored else crop
        if is_first:
            example["pair"] = first_state(example["pair"])
        return example
