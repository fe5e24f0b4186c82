"""Examples to train and score on: ``image`` (bins, rows, columns) and its true ``fractions``."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.simulation.rock.phantoms import FINE, PHANTOMS, Labels
from spectralzoo.simulation.rock.scanner import MicroCT, RockScan
from spectralzoo.simulation.stream import Stream

Example = dict[str, Tensor]

TRAINING_MIX = "mixed"
# Nearly all error lies on edges, of which the paper's own phantom has too few to learn from.
_TRAINING_KINDS = ("crowded", "grains", "crowded", "fields")
# As the scanner gives it; with other hardening, noise and blur; mixed from the truth, with no FBP.
_WAYS = ("scanned", "corrected", "drawn")


def simulate(scanner: MicroCT, kind: str, number: int, rng: Generator) -> list[RockScan]:
    """Scans of one of `PHANTOMS`, or of the training mix, which varies the rock's size too."""
    minerals = len(scanner.basis.materials) - 1
    if kind != TRAINING_MIX:
        return scanner.scan(
            [PHANTOMS[kind](rng, scanner.size, minerals) for _ in range(number)], rng
        )
    kinds = [_TRAINING_KINDS[index % len(_TRAINING_KINDS)] for index in range(number)]
    phantoms = [PHANTOMS[name](rng, scanner.size, minerals) for name in kinds]
    for index, name in enumerate(kinds):
        if name != "crowded" and rng.random() < 0.25:
            phantoms[index] = _voxelised(phantoms[index])
    scales = [1.0 if name == "crowded" else 2 ** rng.uniform(-1.3, 0.7) for name in kinds]
    return scanner.scan(phantoms, rng, scales)


def as_scanned(scan: RockScan) -> Example:
    """The scan as the scanner gives it."""
    return {
        "image": torch.from_numpy(scan.hardened + scan.noise),
        "fractions": torch.from_numpy(scan.fractions),
    }


def with_white_noise(examples: Sequence[Example], sigma: float) -> list[Example]:
    """The examples with Gaussian noise added to each bin; the same noise at every call."""
    generator = torch.Generator().manual_seed(0)
    return [
        {**e, "image": e["image"] + sigma * torch.randn(e["image"].shape, generator=generator)}
        for e in examples
    ]


class VariedExamples(Stream):
    """An endless stream of patches, each as some other scanner or software might have made it.

    Noise, blur and hardening range from none to well above the simulated scan's. Every other patch
    is of the paper's own set-up: the discs among `scans`, a training mix, as scanned.
    """

    def __init__(self, scans: Sequence[RockScan], basis: BinBasis, size: int, seed: int) -> None:
        self.scans, self.size, self.seed = scans, size, seed
        self.void = torch.from_numpy(basis.values[0]).float()[:, None, None]
        self.above_void = torch.from_numpy(basis.values - basis.values[0]).float()

    def __iter__(self) -> Iterator[Example]:
        for index in self.numbers():
            rng = np.random.default_rng([self.seed, index])
            if index % 2 == 0:
                scans, way = self.scans[::2], "scanned"
            else:
                scans = self.scans[1::2] or self.scans
                way = str(rng.choice(_WAYS, p=[0.4, 0.25, 0.35]))
            yield turned(self._draw(scans[int(rng.integers(len(scans)))], way, rng), rng)

    def _draw(self, scan: RockScan, way: str, rng: Generator) -> Example:
        window = random_window(scan.fractions.shape[1:], self.size, rng)
        fractions, blurred, hardened, noise = (
            torch.from_numpy(part[window])
            for part in (scan.fractions, scan.blurred, scan.hardened, scan.noise)
        )
        hardened, noise = hardened - self.void, noise * float(rng.choice([-1, 1]))
        if way == "scanned":
            image = hardened + noise * 2 ** rng.uniform(-0.5, 0.5)
            if rng.random() < 0.2:
                image += self._white_noise(image, rng)
            return {"image": image + self.void, "fractions": fractions}
        if way == "corrected":
            image = torch.lerp(self._mixed(blurred), hardened, max(rng.uniform(-0.4, 1.1), 0))
            if rng.random() < 0.4:
                image *= self._calibration_gain(image, fractions)
            image = _blur(image + noise * max(rng.uniform(-0.5, 3), 0), rng.uniform(-0.6, 1.3))
        else:
            fractions = _redrawn(fractions, rng)
            image = _blur(self._mixed(fractions), rng.uniform(0, 1.6))
        if way == "drawn" or rng.random() < 0.3:
            image = image + self._white_noise(image, rng)
        gain = rng.normal(1, 0.025) + rng.normal(0, 0.015, (len(image), 1, 1))
        return {"image": image * torch.from_numpy(gain).float() + self.void, "fractions": fractions}

    def _mixed(self, fractions: Tensor) -> Tensor:
        return torch.tensordot(self.above_void.T, fractions, 1)

    def _calibration_gain(self, image: Tensor, fractions: Tensor) -> Tensor | float:
        """What ``calibrate`` does to a hardened scan: lift the lightest mineral to its value."""
        is_pure = fractions[1] == 1
        if is_pure.float().mean() < 0.1:
            return 1.0
        return (self.above_void[1] / image[:, is_pure].median(dim=1).values)[:, None, None]

    def _white_noise(self, image: Tensor, rng: Generator) -> Tensor:
        """From none to a third of the lightest mineral's value, or equally strong in all bins."""
        contrast = self.above_void[1]
        sigma = contrast.lerp(contrast.mean(), float(rng.random() < 0.5)) * rng.random() ** 2 / 3
        noise = torch.from_numpy(rng.standard_normal(image.shape, dtype=np.float32))
        return noise * sigma[:, None, None]


class LabelledExamples(Stream):
    """An endless stream of patches from a user's labelled slices."""

    def __init__(self, slices: Sequence[Example], size: int, seed: int) -> None:
        self.slices, self.seed = slices, seed
        self.size = min(size, *slices[0]["image"].shape[1:])

    def __iter__(self) -> Iterator[Example]:
        for index in self.numbers():
            rng = np.random.default_rng([self.seed, index])
            example = self.slices[int(rng.integers(len(self.slices)))]
            window = random_window(example["image"].shape[1:], self.size, rng)
            yield turned({key: value[window] for key, value in example.items()}, rng)


def random_window(shape: Sequence[int], size: int, rng: Generator) -> tuple[slice, ...]:
    """An index of all channels in a square of `size` pixels."""
    starts = (rng.integers(max(length - size, 0) + 1) for length in shape)
    return slice(None), *(slice(start, start + size) for start in starts)


def turned(example: Example, rng: Generator) -> Example:
    """The example in one of a square's eight orientations."""
    axes = [axis for axis in (1, 2) if rng.random() < 0.5]
    order = (0, 2, 1) if rng.random() < 0.5 else (0, 1, 2)
    return {key: value.flip(axes).permute(order) for key, value in example.items()}


def _redrawn(fractions: Tensor, rng: Generator) -> Tensor:
    """Perhaps with whole voxels only, as in a segmented rock, or with pores too fine to resolve."""
    choice = rng.random()
    if choice < 0.4:
        return torch.zeros_like(fractions).scatter_(0, fractions.max(0, keepdim=True).indices, 1)
    if choice < 0.55 and len(fractions) > 2:
        # The second mineral's place is taken by a microporous form of the first, such as clay.
        solid, fractions = rng.uniform(0.25, 0.8), fractions.clone()
        fractions[0] += (1 - solid) * fractions[2]
        fractions[1] += solid * fractions[2]
        fractions[2] = 0
    return fractions


def _voxelised(labels: Labels) -> Labels:
    return labels[::FINE, ::FINE].repeat(FINE, axis=0).repeat(FINE, axis=1)


def _blur(image: Tensor, sigma_px: float) -> Tensor:
    return gaussian_blur(image[None], sigma_px)[0] if sigma_px > 0.25 else image
