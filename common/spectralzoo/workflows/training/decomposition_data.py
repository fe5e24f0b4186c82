"""What MMDX trains and is scored on: simulated torsos, the breast phantom, or a user's pairs.

Each kind has the same members: ``pair_hu``, ``training``, ``validation``, ``loss`` and ``origin``.
Those with true maps also have ``test``.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset
from tqdm import tqdm

from spectralzoo.io.aapm import read_aapm
from spectralzoo.io.errors import InputError
from spectralzoo.io.pair import Pair
from spectralzoo.losses.decomposition import SupervisedLoss, UnlabelledLoss
from spectralzoo.physics.bases import Basis, load_basis
from spectralzoo.physics.noise import NoiseModel
from spectralzoo.simulation.examples import DecompositionExamples, Example, FixedExamples
from spectralzoo.transforms.energies import pair_values, parse_energies
from spectralzoo.workflows.training.anatomy_source import (
    TEST_SEEDS,
    VALIDATION_SEEDS,
    AnatomySource,
)
from spectralzoo.workflows.training.budget import Budget
from spectralzoo.workflows.training.measured_pairs import (
    RandomExamples,
    pick,
    random_crop,
    read_pairs,
)

PHANTOMS_PER_SCAN = 16
# The noise added to an unlabelled input, as a share of its own.
RECORRUPTION = 0.7


class Labelled:
    """Pairs with true maps, on which the loss is equation 21."""

    origin = "simulated"
    is_labelled = True

    def __init__(self, basis: Basis, source: AnatomySource) -> None:
        self.basis, self.source, self.pair_hu = basis, source, basis.pair_hu

    def loss(self, budget: Budget, boundary_weight: float) -> nn.Module:
        return SupervisedLoss(self.basis, boundary_weight)


class Torsos(Labelled):
    """The simulator of patients, in any basis."""

    def training(self, size: int, seed: int) -> Dataset[Example]:
        real, procedural = self.source.real(), self.source.procedural()
        return DecompositionExamples(real, procedural, self.basis, size, 0.3, seed)

    def validation(self) -> Dataset[Example]:
        return FixedExamples(self.source.validation(), self.basis)

    def test(self) -> Dataset[Example]:
        return FixedExamples(self.source.test(), self.basis)


class Breasts(Labelled):
    """As many simulated phantoms as the source has torsos, or else the AAPM arrays in a folder.

    Of those the last fifth is the test set, as in the paper, and the twentieth before it validates.
    """

    def __init__(self, basis: Basis, source: AnatomySource, folder: str | Path | None) -> None:
        super().__init__(basis, source)
        self.folder = folder
        self.origin = "simulated" if folder is None else "aapm"

    def training(self, size: int, seed: int) -> Dataset[Example]:
        phantoms = self._phantoms(0, self.source.torsos, share=(0, 0.75))
        specks = [example["fractions"][-1].nonzero().numpy() for example in phantoms]

        def crop(rng: np.random.Generator) -> Example:
            index = int(rng.integers(len(phantoms)))
            example = phantoms[index]
            spare = np.maximum(np.array(example["pair"].shape[1:]) - size, 0)
            corner = rng.integers(spare + 1)
            if len(specks[index]) and rng.random() < 0.6:
                corner = np.clip(rng.choice(specks[index]) - rng.integers(size, size=2), 0, spare)
            (top, left), turns, mirrored = corner, int(rng.integers(4)), rng.random() < 0.5
            # The views lie symmetrically, so a turned or mirrored scan is a scan too.
            views = {
                key: example[key][:, top : top + size, left : left + size].rot90(turns, (1, 2))
                for key in ("pair", "fractions")
            }
            return example | {key: x.flip(2) if mirrored else x for key, x in views.items()}

        return RandomExamples(crop, seed)

    def validation(self) -> Sequence[Example]:
        return self._phantoms(VALIDATION_SEEDS, max(self.source.torsos // 15, 1), (0.75, 0.8))

    def test(self) -> Sequence[Example]:
        return self._phantoms(TEST_SEEDS, self.source.torsos, share=(0.8, 1))

    def _phantoms(self, first_seed: int, count: int, share: tuple[float, float]) -> list[Example]:
        from spectralzoo.simulation import breast  # Its projector is slow to import.

        if self.folder is not None:
            start, stop = (round(edge * len(self._arrays[0])) for edge in share)
            batches = [tuple(array[start:stop] for array in self._arrays)]
            if start == stop:
                raise InputError(f"{self.folder}: has too few phantoms to split; give at least 20.")
        else:
            batches = []
            for start in tqdm(
                range(0, count, PHANTOMS_PER_SCAN), "Scanning phantoms", unit="batch"
            ):
                seeds = range(count)[start : start + PHANTOMS_PER_SCAN]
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


class Unlabelled:
    """A user's pairs, all at the same energies, on which the loss is equation 20.

    Adding noise like an image's own to the input, and taking it from the target, makes their noise
    independent (recorrupted-to-recorrupted: Pang et al., CVPR 2021).
    """

    origin = "measured"
    is_labelled = False

    def __init__(
        self, basis: Basis, path: str | Path, high: str | Path | None, energies: str | None
    ) -> None:
        given, seen = parse_energies(energies), {}

        def prepare(pair: Pair, piece: Tensor) -> tuple[Tensor, NoiseModel]:
            if pair.energies not in seen:
                seen[pair.energies] = pair_values(basis, given, pair.energies, str(pair.source))
            if len({settled for settled, _ in seen.values()}) > 1:
                raise InputError(f"{pair.source}: is at other energies; train on one kind of pair.")
            return piece, NoiseModel.of(piece[None])

        self._training, self._validation = read_pairs(path, high, prepare)
        self.pair_hu = next(iter(seen.values()))[1]

    def training(self, size: int, seed: int) -> Dataset[Example]:
        def crop(rng: np.random.Generator) -> Example:
            piece, noise = pick(self._training, rng)
            # The fuller of two crops, since much of a slice is air.
            patch = max((random_crop(piece, size, rng) for _ in range(2)), key=lambda x: x.mean())
            return _recorrupted(patch, noise, rng)

        return RandomExamples(crop, seed)

    def validation(self) -> Sequence[Example]:
        rng = np.random.default_rng(0)
        return [_recorrupted(piece, noise, rng) for piece, noise in self._validation]

    def loss(self, budget: Budget, boundary_weight: float) -> nn.Module:
        return UnlabelledLoss(self.pair_hu, budget.progress, boundary_weight)


def decomposition_data(
    basis: Basis,
    source: AnatomySource,
    path: str | Path | None = None,
    high: str | Path | None = None,
    energies: str | None = None,
) -> Torsos | Breasts | Unlabelled:
    """The data that a basis and ``--input`` stand for."""
    source.check_input(path, high)
    if basis.materials == load_basis("breast").materials and high is None:
        return Breasts(basis, source, path)
    if path is not None:
        return Unlabelled(basis, path, high, energies)
    if energies is not None:
        raise InputError("--energies describes the pairs of --input; add that, or leave it out.")
    return Torsos(basis, source)


def test_data(
    basis: Basis, source: AnatomySource, path: str | Path | None, pairs: str
) -> Torsos | Breasts:
    """As `decomposition_data`, for what has true maps, and one energy where `pairs` needs it."""
    is_breast = basis.materials == load_basis("breast").materials
    if path is not None and not is_breast:
        raise InputError("--rois is missing; give a table of x_mm, y_mm, z_mm and radius_mm.")
    if pairs == "generated" and basis.measured:
        raise InputError(
            f"--pairs generated starts from one energy, which {basis.name} is not for."
        )
    source.check_input(path, None)
    return Breasts(basis, source, path) if is_breast else Torsos(basis, source)


def _recorrupted(pair: Tensor, model: NoiseModel, rng: np.random.Generator) -> Example:
    noise = model.sample(pair.shape[1:], rng)
    return {
        "measured": pair,
        "pair": pair + RECORRUPTION * noise,
        "second_pair": pair - noise / RECORRUPTION,
        "pixel_mm": torch.tensor(1.0),
    }
