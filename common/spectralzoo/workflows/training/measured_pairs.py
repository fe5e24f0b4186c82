"""A user's measured pairs as slices to train and validate on."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from spectralzoo.io.errors import InputError
from spectralzoo.io.pair import Pair
from spectralzoo.io.pairs import find_pairs
from spectralzoo.simulation.examples import Example
from spectralzoo.simulation.stream import Stream
from spectralzoo.workflows.training.anatomy_source import held_out_patients

MOST_VALIDATION_SLICES = 100
# Every slice is kept in memory, at 2 MB, and neighbours teach little more than one.
MOST_SLICES = 2000


def read_pairs[Piece](
    path: str | Path, high: str | Path | None, prepare: Callable[[Pair, Tensor], Piece]
) -> tuple[list[Piece], list[Piece]]:
    """Slices to train and to validate on: by patient, or a lone patient's last fifth.

    Args:
        path, high: As for `io.pairs.find_pairs`.
        prepare: Turns a pair's slice (2, rows, columns) into what is kept.
    """
    cases = find_pairs(Path(path), None if high is None else Path(high)).cases
    patients, pieces = [], []
    for case in tqdm(cases, "Reading pairs", unit="pair", delay=2):
        pair = case.open()
        stride = -(-pair.shape[0] * len(cases) // MOST_SLICES)
        for slab in pair.images(stride):
            patients.append(case.patient or case.name)
            pieces.append(prepare(pair, torch.from_numpy(slab[0].copy())))
    if len(set(patients)) > 1:
        held_out = held_out_patients(patients)
        is_held_out = [patient in held_out for patient in patients]
    elif len(pieces) > 1:
        is_held_out = [index >= int(0.8 * len(pieces)) for index in range(len(pieces))]
    else:
        raise InputError(
            f"{cases[0].source}: has one slice; training needs another to validate on."
        )
    marked = list(zip(pieces, is_held_out, strict=True))
    validation = [piece for piece, held in marked if held]
    stride = -(-len(validation) // MOST_VALIDATION_SLICES)
    return [piece for piece, held in marked if not held], validation[::stride]


class RandomExamples(Stream):
    """An endless stream, in which example ``n`` is made from the seed and ``n`` alone."""

    def __init__(self, make: Callable[[np.random.Generator], Example], seed: int) -> None:
        self.make, self.seed = make, seed

    def __iter__(self) -> Iterator[Example]:
        return (self.make(np.random.default_rng([self.seed, index])) for index in self.numbers())


def random_crop(pair: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    """A square of a slice (2, rows, columns), mirrored at random, with air where it overhangs."""
    padding = []
    for length in reversed(pair.shape[1:]):
        before = round(rng.uniform() * (size - length))
        padding += [before, size - length - before]
    pair = functional.pad(pair, padding, value=-1000.0)  # Negative padding crops.
    return pair.flip(2) if rng.random() < 0.5 else pair


def pick[Piece](pieces: Sequence[Piece], rng: np.random.Generator) -> Piece:
    """One at random; ``rng.choice`` would make an array of them all."""
    return pieces[int(rng.integers(len(pieces)))]
