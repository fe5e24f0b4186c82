"""What the generator trains on: simulated pairs, or a user's measured ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset, IterableDataset
from tqdm import tqdm

from spectralzoo.io.errors import InputError
from spectralzoo.io.pairs import Pair, PairPaths, list_pairs
from spectralzoo.physics.bases import Basis
from spectralzoo.simulation.examples import Example, FixedExamples, GeneratorExamples
from spectralzoo.workflows.training.anatomy_source import AnatomySource, held_out_patients

MOST_VALIDATION_SLICES = 100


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
    if pairs is None:
        if high is not None:
            raise InputError("--input_high needs --input, the pair's low energy.")
        stream = GeneratorExamples(
            source.real(), source.procedural(), basis, size, seed=seed, pixel_mm=pixel_mm
        )
        return GeneratorData(stream, FixedExamples(source.validation(), basis))
    if source.scans:
        raise InputError("--anatomy feeds the simulator, which --input replaces; give only one.")
    listed = list_pairs(Path(pairs), Path(high) if high else None)
    training, validation = _split(listed, pixel_mm)
    validation = validation[:: -(-len(validation) // MOST_VALIDATION_SLICES)]
    return GeneratorData(
        MeasuredExamples(training, size, pixel_mm, seed),
        [_example(pair, pixel_mm) for pair in validation],
    )


class MeasuredExamples(IterableDataset[Example]):
    """Random, randomly mirrored crops of measured slices (2, rows, columns)."""

    def __init__(self, slices: Sequence[Tensor], size: int, pixel_mm: float, seed: int) -> None:
        self.slices, self.size, self.pixel_mm, self.seed = slices, size, pixel_mm, seed

    def __iter__(self) -> Iterator[Example]:
        for index in count():
            rng = np.random.default_rng([self.seed, index])
            pair = self.slices[int(rng.integers(len(self.slices)))]
            # Negative padding crops, so this serves slices both larger and smaller than the crop.
            padding = []
            for length in reversed(pair.shape[1:]):
                spare = self.size - length
                before = round(rng.uniform() * spare)
                padding += [before, spare - before]
            pair = functional.pad(pair, padding, value=-1000.0)
            yield _example(pair.flip(2) if rng.random() < 0.5 else pair, self.pixel_mm)


def _example(pair: Tensor, pixel_mm: float) -> Example:
    return {
        "pair": pair,
        "scan": pair.mean(dim=0, keepdim=True),
        "low_weight": torch.tensor(0.5),
        "pixel_mm": torch.tensor(pixel_mm),
    }


def _split(listed: Sequence[PairPaths], pixel_mm: float) -> tuple[list[Tensor], list[Tensor]]:
    """Slices to train and to validate on: by patient, or a lone patient's last fifth."""
    slices = [
        (paths.patient, piece)
        for paths in tqdm(listed, "Reading pairs", unit="pair", delay=2)
        for piece in _resampled(Pair(paths), pixel_mm)
    ]
    patients = [patient for patient, _ in slices]
    if len(set(patients)) > 1:
        held_out = held_out_patients(patients)
        is_held_out = [patient in held_out for patient in patients]
    elif len(slices) > 1:
        is_held_out = [index >= int(0.8 * len(slices)) for index in range(len(slices))]
    else:
        raise InputError(f"{listed[0].low}: has one slice; training needs another to validate on.")
    marked = [(piece, held) for (_, piece), held in zip(slices, is_held_out, strict=True)]
    return [piece for piece, held in marked if not held], [piece for piece, held in marked if held]


def _resampled(pair: Pair, pixel_mm: float) -> Iterator[Tensor]:
    steps = zip(pair.low.shape[1:], pair.low.pixel_mm, strict=True)
    size = [max(round(length * step / pixel_mm), 16) for length, step in steps]
    for piece in pair.slices():
        yield functional.interpolate(
            torch.from_numpy(piece)[None], size, mode="bilinear", antialias=True
        )[0]
