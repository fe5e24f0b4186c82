"""Endless training examples and fixed test sets for the generator and the decomposition."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from spectralzoo.physics.bases import Basis, load_basis
from spectralzoo.physics.energies import NETWORK_ENERGIES
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.tissue_model import blend, estimate_pair, mix, tissue_fractions
from spectralzoo.simulation.anatomy import Anatomy
from spectralzoo.simulation.contrast import smooth_field, vary_contrast
from spectralzoo.simulation.scanner import (
    Protocol,
    apply_kernel,
    contrast_share,
    scan_pair,
)
from spectralzoo.simulation.stream import Stream

Example = dict[str, Tensor]

TUBE_VOLTAGES = (80, 100, 120, 120, 120, 140)
TEST_PIXEL_MM = 0.8
TEST_SIZE = 512
TEST_NOISE_HU = (8.0, 20.0)


class ExampleStream(Stream, ABC):
    """Random views of slices. Example ``n`` depends on the seed and on ``n`` alone.

    Args:
        real: slices of patients; may be empty.
        procedural: slices of simulated torsos; may be empty if there are real ones.
        size: an example's side, in pixels.
        procedural_share: the share of examples that are procedural when there are both kinds.
    """

    def __init__(
        self,
        real: Sequence[Anatomy],
        procedural: Sequence[Anatomy],
        basis: Basis,
        size: int,
        procedural_share: float = 0.1,
        seed: int = 0,
    ) -> None:
        self.basis, self.size, self.seed = basis, size, seed
        self.slices = [self.prepared(anatomy) for anatomy in (*real, *procedural)]
        odds = np.concatenate(
            [(1 - procedural_share) * _odds(real), procedural_share * _odds(procedural)]
        )
        self.odds = odds / odds.sum()

    def __iter__(self) -> Iterator[Example]:
        for index in self.numbers():
            rng = np.random.default_rng([self.seed, index])
            anatomy = self.slices[rng.choice(len(self.slices), p=self.odds)]
            yield {key: value[0] for key, value in self.example(anatomy, rng).items()}

    def prepared(self, anatomy: Anatomy) -> Anatomy:
        """The slice as it is kept for sampling."""
        return anatomy

    @abstractmethod
    def example(self, anatomy: Anatomy, rng: np.random.Generator) -> Example:
        """One example, with a batch axis of length 1."""


class GeneratorExamples(ExampleStream):
    """Single-energy scans and their pairs, with the pixels at which the generator looks."""

    def __init__(self, *args: Any, pixel_mm: float, **kwargs: Any) -> None:
        self.pixel_mm = pixel_mm
        super().__init__(*args, **kwargs)

    def prepared(self, anatomy: Anatomy) -> Anatomy:
        """Average once, to where bilinear sampling blurs as much as the generator's resizing."""
        return anatomy.resampled(0.7 * self.pixel_mm)

    def example(self, anatomy: Anatomy, rng: np.random.Generator) -> Example:
        """Keys as in :func:`simulate`."""
        view = _random_view(anatomy, self.size, self.pixel_mm, rng, wander=0.45)
        view = vary_contrast(view, rng)
        if rng.random() < 0.2:
            view = _crop_field_of_view(view, rng)
        noise_hu = _log_uniform(rng, 2, 36)
        protocol = Protocol(
            noise_hu=(noise_hu, noise_hu),
            grain_px=rng.uniform(0, 0.6),
            blur_px=rng.uniform(0.4, 1.0) * (rng.random() < 0.35),
            sharpening=rng.uniform(0.2, 1.2) * (rng.random() < 0.35),
        )
        return simulate(view, self.basis, protocol, rng, kvp=int(rng.choice(TUBE_VOLTAGES)))


class DecompositionExamples(ExampleStream):
    """Pairs and their maps: half as a scanner measures them, half as the generator makes them."""

    def example(self, anatomy: Anatomy, rng: np.random.Generator) -> Example:
        """Keys as in :func:`simulate`."""
        pixel_mm = _log_uniform(rng, 0.55, 1.2) if rng.random() < 0.75 else rng.uniform(1.2, 3)
        view = vary_contrast(_random_view(anatomy, self.size, pixel_mm, rng, wander=1.0), rng)
        noise_hu = _log_uniform(rng, 4, 45)
        protocol = Protocol(
            noise_hu=(noise_hu * rng.uniform(0.9, 1.3), noise_hu),
            grain_px=rng.uniform(0, 0.9),
            sharpening=rng.uniform(0.2, 1.0) * (rng.random() < 0.25),
        )
        measured = rng.random() < 0.5
        if measured and rng.random() < 0.6:
            # With a measured pair the measurement must decide, so anatomy is made to mislead.
            steepness = float(rng.choice([0.5, 4, 4]))
            skeleton = (0.5 + steepness * smooth_field(view.hu, 3, rng)).clamp(0, 1)
            view = replace(view, skeleton=skeleton, enhanced=True)
        example = simulate(view, load_basis(), protocol, rng, kvp=int(rng.choice(TUBE_VOLTAGES)))
        if not measured:
            pair_hu = torch.from_numpy(load_basis().pair_hu).float()
            scan, context, low_weight = example["scan"], example["context"], example["low_weight"]
            example["pair"] = estimate_pair(scan, context, pair_hu, low_weight)
        return in_basis(example, self.basis)


def simulate(
    view: Anatomy, basis: Basis, protocol: Protocol, rng: np.random.Generator, kvp: float | None
) -> Example:
    """Scan a slice. With no ``kvp``, the single-energy scan is the pair's mean, as in the paper.

    Returns:
        Tensors with a batch axis of length 1: ``fractions`` (5 channels); ``pair`` and
        ``clean_pair`` (2, HU); ``scan`` (1, HU) and its ``low_weight``; ``context`` (3: skeleton,
        contrast, fatty); ``certainty`` (1); and ``pixel_mm``.
    """
    contrast = contrast_share(view)
    hu = apply_kernel(view.hu, protocol)
    material_hu = torch.from_numpy(basis.scan_hu(120)).float()
    mixture = tissue_fractions(hu, (1 - view.skeleton) * contrast, view.fatty, material_hu)
    pair, clean_pair = scan_pair(mixture, basis, protocol, rng)
    # Metal and undiluted contrast lie beyond the basis: the pair keeps them, the maps saturate.
    fractions = mixture.relu() / mixture.relu().sum(dim=1, keepdim=True)
    low_weight = torch.tensor([0.5 if kvp is None else basis.low_weight(kvp)])
    # A scan is an image of its own: it does not inherit the noise that extrapolation would add.
    noise = (pair - clean_pair).mean(dim=1, keepdim=True)
    return {
        "fractions": fractions,
        "pair": pair,
        "clean_pair": clean_pair,
        "scan": blend(clean_pair, low_weight) + noise,
        "low_weight": low_weight,
        "context": torch.cat([view.skeleton, contrast, view.fatty], dim=1),
        "certainty": view.certainty,
        "pixel_mm": torch.tensor([view.pixel_mm]),
    }


def in_basis(example: Example, basis: Basis) -> Example:
    """Turn an example of the routine basis into one of another basis, on that basis's scanner.

    Other materials' true maps are the direct inversion of the noise-free pair.
    """
    routine = load_basis()
    if basis is routine:
        return example
    is_alike = basis.materials == routine.materials
    values = basis.pair_hu if is_alike else routine.at(basis.energies or NETWORK_ENERGIES)
    change = mix(example["fractions"], torch.from_numpy(values - routine.pair_hu).float())
    pair, clean_pair = example["pair"] + change, example["clean_pair"] + change
    fractions = example["fractions"] if is_alike else direct_inversion(clean_pair, basis.pair_hu)
    return {**example, "pair": pair, "clean_pair": clean_pair, "fractions": fractions}


class FixedExamples(Dataset[Example]):
    """Each whole slice once, unaltered, at routine dose: the set on which models are scored."""

    def __init__(self, slices: Sequence[Anatomy], basis: Basis) -> None:
        self.slices, self.basis = slices, basis

    def __len__(self) -> int:
        return len(self.slices)

    def __getitem__(self, index: int) -> Example:
        anatomy, rng = self.slices[index], np.random.default_rng(index)
        rows, columns = anatomy.hu.shape[2:]
        view = anatomy.view(TEST_SIZE, TEST_PIXEL_MM, centre=((rows - 1) / 2, (columns - 1) / 2))
        noise_hu = rng.uniform(*TEST_NOISE_HU)
        example = simulate(view, load_basis(), Protocol((noise_hu, noise_hu)), rng, kvp=None)
        return {key: value[0] for key, value in in_basis(example, self.basis).items()}


def _odds(slices: Sequence[Anatomy]) -> np.ndarray:
    """Each slice's chance. A patient with many slices counts for more, but far from pro rata."""
    counts = Counter(anatomy.patient for anatomy in slices)
    odds = np.array([counts[anatomy.patient] ** -0.55 for anatomy in slices])
    return odds / odds.sum() if slices else odds


def _random_view(
    anatomy: Anatomy, size: int, pixel_mm: float, rng: np.random.Generator, wander: float
) -> Anatomy:
    """A view centred between the body's middle and, at ``wander`` 1, a random point of it."""
    coarse = (slice(None, None, 6),) * 2
    body = (anatomy.hu[0, 0][coarse] > -300).nonzero().numpy() * 6
    bone = (anatomy.skeleton[0, 0][coarse] > 0.5).nonzero().numpy() * 6
    target = rng.choice(bone if len(bone) and rng.random() < 0.3 else body)
    centre = body.mean(axis=0) * (1 - wander) + target * wander
    # Most views are upright; the rest cover patients on their side or front, and wrong headers.
    angle = rng.normal(0, 0.15) + rng.choice([0, 1, 2, 3], p=[0.76, 0.04, 0.16, 0.04]) * math.pi / 2
    zoom = _log_uniform(rng, 0.8, 1.25)
    stretch = (zoom * rng.uniform(0.9, 1.1), zoom * rng.uniform(0.9, 1.1) * rng.choice([-1, 1]))
    return anatomy.view(size, pixel_mm, (centre[0], centre[1]), angle, stretch)


def _crop_field_of_view(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    """Leave a round or square field of view, as in a reconstruction of the heart or the aorta."""
    size = view.hu.shape[2]
    down, across = (torch.arange(size) - rng.uniform(0.35, 0.65) * size for _ in range(2))
    if rng.random() < 0.5:
        distance = torch.hypot(down[:, None], across)
    else:
        distance = torch.maximum(down[:, None].abs(), across.abs())
    inside = (distance < rng.uniform(55, 120) / view.pixel_mm).float()
    return replace(view, hu=(view.hu + 1000) * inside - 1000, skeleton=view.skeleton * inside)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
