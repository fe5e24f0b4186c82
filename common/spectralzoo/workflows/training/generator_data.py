"""What the generator trains on: simulated pairs, or a user's measured ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset, IterableDataset

from spectralzoo.io.errors import InputError
from spectralzoo.io.pair import Pair
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.energies import NETWORK_ENERGIES
from spectralzoo.simulation.examples import Example, FixedExamples, GeneratorExamples
from spectralzoo.workflows.training.anatomy_source import AnatomySource
from spectralzoo.workflows.training.measured_pairs import (
    RandomExamples,
    pick,
    random_crop,
    read_pairs,
)


@dataclass(frozen=True)
class GeneratorData:
    """An endless stream to train on, and whole slices to validate on."""

    training: IterableDataset[Example]
    validation: Dataset[Example] | Sequence[Example]


def generator_data(
    pairs: str | Path | None,
    high: str | Path | None,
    source: AnatomySource,
    basis: Basis,
    size: int,
    pixel_mm: float,
    seed: int,
) -> GeneratorData:
    """Measured pairs if there are any (see ``io.pairs``), and otherwise the simulator's.

    Examples have ``size`` x ``size`` pixels of ``pixel_mm``.
    """
    source.check_input(pairs, high)
    if pairs is None:
        stream = GeneratorExamples(
            source.real(), source.procedural(), basis, size, seed=seed, pixel_mm=pixel_mm
        )
        return GeneratorData(stream, FixedExamples(source.validation(), basis))
    training, validation = read_pairs(pairs, high, partial(_resampled, pixel_mm))

    def crop(rng: np.random.Generator) -> Example:
        return _example(random_crop(pick(training, rng), size, rng), pixel_mm)

    whole = [_example(pair, pixel_mm) for pair in validation]
    return GeneratorData(RandomExamples(crop, seed), whole)


def _example(pair: Tensor, pixel_mm: float) -> Example:
    return {
        "pair": pair,
        "scan": pair.mean(dim=0, keepdim=True),
        "low_weight": torch.tensor(0.5),
        "pixel_mm": torch.tensor(pixel_mm),
    }


def _resampled(pixel_mm: float, pair: Pair, piece: Tensor) -> Tensor:
    for stated, own in zip(pair.energies, NETWORK_ENERGIES, strict=True):
        # Headers often leave the tin filter out.
        if stated and (stated.monoenergetic or stated.value != own.value):
            raise InputError(
                f"{pair.names}: one was taken at {stated}, not {own}; "
                "give a pair at 100 and Sn140 kVp, which the generator's images stand for."
            )
    steps = zip(pair.shape[1:], pair.pixel_mm, strict=True)
    size = [max(round(length * step / pixel_mm), 16) for length, step in steps]
    return functional.interpolate(piece[None], size, mode="bilinear", antialias=True)[0]
