"""Slices of rock cores, as labels on a grid finer than the image's.

Label 0 is pore and the air around the core. The minerals follow from the least attenuating, which
is the usual host, to the densest.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

Labels = NDArray[np.uint8]
Phantom = Callable[[Generator, int, int], Labels]
"""Draws labels for an image of some size in pixels, with some number of minerals."""

FINE = 4
"""Labels along one side of an image's pixel."""


def inclusions(
    rng: Generator, size: int, minerals: int, *, angular: bool = False, further: int = 0
) -> Labels:
    """The paper's phantom: a disc of the host, holding separate discs of pore and other minerals.

    Args:
        angular: They are its test of other shapes: squares, rectangles and triangles.
        further: Up to so many more, of pore and the lightest other mineral, which cast no streaks.
    """
    side = FINE * size
    core_radius = side * rng.uniform(0.42, 0.47)
    picture = Image.fromarray(_disc(side, core_radius).astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    kinds = [0, *range(2, minerals + 1)]
    placed: list[tuple[complex, float]] = []
    wanted = rng.integers(20, 41)
    for _ in range(1000):
        choices = kinds if len(placed) < wanted else kinds[:2]
        label = choices[len(placed) % len(choices)]
        radius = side * rng.uniform(0.012, 0.045 if label > 2 else 0.075)
        centre = (core_radius - 1.2 * radius) * np.sqrt(rng.random()) * _direction(rng)
        if any(abs(centre - other) < radius + reach + FINE for other, reach in placed):
            continue
        placed.append((centre, radius))
        outline = _polygon(rng, label) if angular else np.exp(2j * np.pi * np.arange(96) / 96)
        _fill(pen, side * (0.5 + 0.5j) + centre + radius * outline, label)
        if len(placed) == wanted + further:
            break
    return np.asarray(picture)


def grain_pack(rng: Generator, size: int, minerals: int) -> Labels:
    """Angular to rounded grains, with patchy cement and specks of dense mineral between them."""
    side = FINE * size
    shares = _mineral_shares(rng, minerals)
    grain_radius = FINE * _log_uniform(rng, 3.5, 26)
    sorting, roundness = rng.uniform(0.1, 0.5), rng.integers(6, 16)
    # Grains that fall at random leave exp(-cover) of the area open.
    cover = -np.log(rng.uniform(0.08, 0.45))
    count = int(cover * side**2 / (2.2 * grain_radius**2 * np.exp(2 * sorting**2))) + 1
    gap = int(rng.choice([0, 0, FINE // 2, FINE, 2 * FINE]))
    picture = Image.new("L", (side, side))
    pen = ImageDraw.Draw(picture)
    for label in rng.choice(minerals, count, p=shares) + 1:
        angles = (np.arange(roundness) + rng.random(roundness)) * 2 * np.pi / roundness
        outline = np.cos(angles) + 1j * rng.uniform(0.55, 1) * np.sin(angles)
        outline *= grain_radius * rng.lognormal(0, sorting) * _direction(rng)
        centre = side * complex(*rng.random(2))
        if gap and rng.random() < 0.3:  # A contact that is not sealed.
            _fill(pen, centre + outline * (1 + gap / np.abs(outline)), 0)
        _fill(pen, centre + outline, int(label))
    return _cored(rng, _cemented(rng, np.array(picture), minerals, grain_radius))


def random_field(rng: Generator, size: int, minerals: int) -> Labels:
    """A consolidated rock: winding pores and patches of each mineral, cut from smooth noise."""
    side = FINE * size
    shares = _mineral_shares(rng, minerals)
    scale = FINE * _log_uniform(rng, 4, 32)
    labels = np.full((side, side), shares.argmax() + 1, np.uint8)
    for index in np.argsort(-shares)[1:]:
        labels[_patches(rng, side, scale * _log_uniform(rng, 0.5, 2), shares[index])] = index + 1
    labels[_patches(rng, side, scale, _log_uniform(rng, 0.06, 0.45))] = 0
    return _cored(rng, _cracked(rng, _cemented(rng, labels, minerals, scale), scale))


PHANTOMS: dict[str, Phantom] = {
    "discs": inclusions,
    "crowded": partial(inclusions, further=70),
    "shapes": partial(inclusions, angular=True),
    "grains": grain_pack,
    "fields": random_field,
}


def fractions_of(labels: Labels, materials: int, factor: int = FINE) -> NDArray[np.float32]:
    """Volume fractions (materials, rows, columns) in blocks of `factor` x `factor` labels."""
    masks = (Image.fromarray((labels == label).astype(np.float32)) for label in range(materials))
    return np.stack([np.asarray(mask.reduce(factor)) for mask in masks])


def _mineral_shares(rng: Generator, minerals: int) -> NDArray[np.float64]:
    """Each denser mineral is rarer and may be absent; now and then the second is the host."""
    shares = rng.exponential(0.5 * 0.25 ** np.arange(minerals)) * (rng.random(minerals) < 0.8)
    shares[int(minerals > 1 and rng.random() < 0.15)] = 1
    return shares / shares.sum()


def _cemented(rng: Generator, labels: Labels, minerals: int, scale: float) -> Labels:
    """Fill some of the pore space with the other minerals, the denser in finer specks."""
    for label in range(2, minerals + 1):
        if rng.random() < (0.75 if label == 2 else 0.5):
            patch = max(scale * _log_uniform(rng, 0.3, 5 / (label - 1) ** 2 + 0.3), 2.5 * FINE)
            share = rng.uniform(0, 0.6 / (label - 1) ** 2)
            cement = (labels == 0) & _patches(rng, len(labels), patch, share)
            if label == 2 and rng.random() < 0.6:  # With pores of about a pixel left in it.
                holes = FINE * _log_uniform(rng, 0.6, 2)
                cement &= _patches(rng, len(labels), holes, rng.uniform(0.6, 0.95))
            labels[cement] = label
    if minerals > 1 and rng.random() < 0.4:  # A patchy coat on the pores' walls, as clay forms.
        is_near_wall = ndimage.maximum_filter(labels, 2 * rng.integers(1, FINE) + 1) > 0
        patches = _patches(rng, len(labels), FINE * rng.uniform(1, 4), rng.uniform(0.1, 0.5))
        labels[(labels == 0) & is_near_wall & patches] = 2
    return labels


def _cracked(rng: Generator, labels: Labels, scale: float) -> Labels:
    """Perhaps with winding cracks, thinner than a pixel."""
    if rng.random() < 0.5:
        one_side = _patches(rng, len(labels), 1.5 * scale, 0.5)
        cracks = one_side != np.roll(one_side, rng.integers(1, FINE), axis=(0, 1))
        labels[cracks & _patches(rng, len(labels), scale, rng.uniform(0.1, 0.6))] = 0
    return labels


def _cored(rng: Generator, labels: Labels) -> Labels:
    return labels * _disc(len(labels), len(labels) * rng.uniform(0.42, 0.49))


def _patches(rng: Generator, side: int, scale: float, share: float) -> NDArray[np.bool_]:
    """Patches about `scale` across, with rough edges, that cover `share` of the grid."""
    field = np.zeros((side // 2, side // 2), np.float32)
    for size, weight in ((scale, 1), (max(scale / 3, FINE), rng.uniform(0.05, 0.5))):
        knots = rng.standard_normal((int(side / size) + 2,) * 2, dtype=np.float32)
        field += weight * _resized(knots, side // 2, Image.Resampling.BICUBIC)
    return _resized(field, side, Image.Resampling.BILINEAR) < np.quantile(field[::4, ::4], share)


def _resized(image: NDArray[np.float32], side: int, way: Image.Resampling) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(image).resize((side, side), way))


def _polygon(rng: Generator, label: int) -> NDArray[np.complex128]:
    """Corners on the unit circle: a square of pore, a rectangle of the next, else a triangle."""
    half = {0: np.pi / 4, 2: rng.uniform(0.3, 0.6)}.get(label)
    angles = [0, 2.1, 4.2] if half is None else [-half, half, np.pi - half, np.pi + half]
    return np.exp(1j * np.array(angles)) * _direction(rng)


def _fill(pen: ImageDraw.ImageDraw, corners: NDArray[np.complex128], label: int) -> None:
    pen.polygon(corners.view(np.float64).tolist(), fill=label)


def _disc(side: int, radius: float) -> NDArray[np.bool_]:
    squares = np.square(np.arange(side, dtype=np.float32) - (side - 1) / 2)
    return squares[:, None] + squares < radius**2


def _direction(rng: Generator) -> complex:
    return np.exp(2j * np.pi * rng.random())


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
