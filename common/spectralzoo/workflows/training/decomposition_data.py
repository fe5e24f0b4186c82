"""What MMDX trains and is scored on: simulated torsos, the breast phantom, or a user's pairs.

Each kind has the same members: ``pair_hu``, ``training``, ``validation``, ``loss``, ``origin`` and
``slices_per_batch``. Those that are ``is_labelled`` also have ``test``.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from spectralzoo.io.errors import InputError
from spectralzoo.io.pair import Pair
from spectralzoo.losses.decomposition import SupervisedLoss, UnlabelledLoss
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.noise import NoiseModel
from spectralzoo.simulation.examples import DecompositionExamples, Example, FixedExamples
from spectralzoo.transforms.energies import pair_values, parse_energies
from spectralzoo.workflows.training.anatomy_source import (
    AnatomySource,
)
from spectralzoo.workflows.training.breast_data import Breasts
from spectralzoo.workflows.training.measured_pairs import (
    RandomExamples,
    pick,
    random_crop,
    read_pairs,
)

# The noise added to an unlabelled input, as a share of its own.
RECORRUPTION = 0.7


class Torsos:
    """The simulator of patients, in any basis."""

    origin = "simulated"
    is_labelled = True
    slices_per_batch = 1

    def __init__(self, basis: Basis, source: AnatomySource) -> None:
        self.basis, self.source, self.pair_hu = basis, source, basis.pair_hu

    def training(self, size: int, seed: int, decomposer: nn.Module) -> Dataset[Example]:
        real, procedural = self.source.real(), self.source.procedural()
        return DecompositionExamples(real, procedural, self.basis, size, 0.3, seed)

    def validation(self) -> Dataset[Example]:
        return FixedExamples(self.source.validation(), self.basis)

    def test(self) -> Dataset[Example]:
        return FixedExamples(self.source.test(), self.basis)

    def loss(self, progress: Callable[[int], float], boundary_weight: float) -> nn.Module:
        return SupervisedLoss(self.basis, boundary_weight)


class Unlabelled:
    """A user's pairs, all at the same energies, on which the loss is equation 20.

    Adding noise like an image's own to the input, and taking it from the target, makes their noise
    independent (recorrupted-to-recorrupted: Pang et al., CVPR 2021).
    """

    origin = "measured"
    is_labelled = False
    slices_per_batch = 1

    def __init__(
        self,
        basis: Basis,
        path: str | Path,
        high: str | Path | None,
        energies: str | None,
        fine_tuning: bool = False,
    ) -> None:
        self._fine_tuning = fine_tuning
        given, seen = parse_energies(energies), {}

        def prepare(pair: Pair, piece: Tensor) -> tuple[Tensor, NoiseModel]:
            if pair.energies not in seen:
                seen[pair.energies] = pair_values(basis, given, pair.energies, str(pair.source))
            if len({settled for settled, _ in seen.values()}) > 1:
                raise InputError(f"{pair.source}: is at other energies; train on one kind of pair.")
            return piece, NoiseModel.of(piece[None])

        self._training, self._validation = read_pairs(path, high, prepare)
        self.pair_hu = next(iter(seen.values()))[1]

    def training(self, size: int, seed: int, decomposer: nn.Module) -> Dataset[Example]:
        def crop(rng: np.random.Generator) -> Example:
            piece, noise = pick(self._training, rng)
            # The fuller of two crops, since much of a slice is air.
            patch = max((random_crop(piece, size, rng) for _ in range(2)), key=lambda x: x.mean())
            return _recorrupted(patch, noise, rng)

        return RandomExamples(crop, seed)

    def validation(self) -> Sequence[Example]:
        rng = np.random.default_rng(0)
        return [_recorrupted(piece, noise, rng) for piece, noise in self._validation]

    def loss(self, progress: Callable[[int], float], boundary_weight: float) -> nn.Module:
        # Trained weights are past the stage in which the loss leans on pseudo-labels.
        spent = (lambda _: 1.0) if self._fine_tuning else progress
        return UnlabelledLoss(self.pair_hu, spent, boundary_weight)


def decomposition_data(
    basis: Basis,
    source: AnatomySource,
    path: str | Path | None = None,
    high: str | Path | None = None,
    energies: str | None = None,
    fine_tuning: bool = False,
) -> Torsos | Breasts | Unlabelled:
    """The data that a basis and ``--input`` stand for."""
    source.check_input(path, high)
    if basis.beam_hardened and high is None:
        return Breasts(basis, source.torsos, path)
    if path is not None:
        return Unlabelled(basis, path, high, energies, fine_tuning)
    if energies is not None:
        raise InputError("--energies describes the pairs of --input; add that, or leave it out.")
    return Torsos(basis, source)


def test_data(
    basis: Basis, source: AnatomySource, path: str | Path | None, pairs: str
) -> Torsos | Breasts:
    """As `decomposition_data`, for what has true maps, and one energy where `pairs` needs it."""
    if path is not None and not basis.beam_hardened:
        raise InputError("--rois is missing; give a table of x_mm, y_mm, z_mm and radius_mm.")
    if pairs == "generated" and basis.measured:
        raise InputError(
            f"--pairs generated starts from one energy, which {basis.name} is not for."
        )
    source.check_input(path, None)
    return Breasts(basis, source.torsos, path) if basis.beam_hardened else Torsos(basis, source)


def _recorrupted(pair: Tensor, model: NoiseModel, rng: np.random.Generator) -> Example:
    noise = model.sample(pair.shape[1:], rng)
    return {
        "measured": pair,
        "pair": pair + RECORRUPTION * noise,
        "second_pair": pair - noise / RECORRUPTION,
        "pixel_mm": torch.tensor(1.0),
    }
