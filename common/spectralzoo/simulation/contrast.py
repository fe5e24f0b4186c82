"""Give a slice another patient's contrast and bone density, so that only anatomy can tell them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.simulation.anatomy import Anatomy

LEAN_HU = 57.0


def vary_contrast(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    """Rescale bone and iodine separately, and paint new enhancement on."""
    view = _vary_bone(view, rng)
    if view.enhanced:
        view = _scale_iodine(view, rng)
    elif rng.random() < 0.5:
        view = _enhance_organs(view, rng)
    else:
        view = replace(view, hu=view.hu + _soft_tissue(view) * rng.uniform(-6, 14))
    if view.enhanced and rng.random() < 0.5:
        view = _add_vessel_by_bone(view, rng)
    if view.enhanced and rng.random() < 0.3:
        view = _add_pooled_contrast(view, rng)
    return view


def smooth_field(like: Tensor, cells: int, rng: np.random.Generator) -> Tensor:
    """Random values of about unit spread that vary over ``cells`` steps across an image."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, cells, cells), dtype=np.float32))
    return functional.interpolate(coarse, like.shape[2:], mode="bilinear", align_corners=True)


def _soft_tissue(view: Anatomy) -> Tensor:
    """1 in lean tissue that is surely not bone, fading to 0 in fat."""
    return ((view.hu + 60) / 80).clamp(0, 1) * (1 - view.skeleton) * view.certainty


def _vary_bone(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    excess = (view.hu - LEAN_HU).relu() * view.skeleton
    # Osteoporosis takes more from the marrow than from the cortex.
    thinned = (excess - rng.uniform(-40, 90) * (excess / 80).clamp(max=1)).relu()
    return replace(view, hu=view.hu - excess + thinned * rng.uniform(0.6, 1.35))


def _scale_iodine(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    excess = (view.hu - LEAN_HU).relu() * (1 - view.skeleton) * view.certainty
    gain = (rng.normal(0.1, 0.4) + 0.25 * smooth_field(excess, 4, rng)).exp().clamp(0.3, 2.6)
    return replace(view, hu=view.hu + excess * (gain - 1))


def _enhance_organs(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    labels = view.organs.long()
    count = int(labels.max()) + 1
    ceiling = rng.choice([110, 220, 480])
    gains = rng.uniform(25, ceiling, count) * (rng.random(count) < rng.uniform(0.15, 0.6))
    gains[0] = 0
    paint = gaussian_blur(torch.from_numpy(gains).float()[labels], 1.2 / view.pixel_mm)
    soft = _soft_tissue(view)
    if rng.random() < 0.3:
        # A bright rim, as in a kidney or a bowel wall, is the best imitation of cortex.
        core = gaussian_blur(soft, 3.5 / view.pixel_mm).pow(4)
        paint = paint * (1 - rng.uniform(0.2, 0.6) * core)
    paint = paint * (1 + 0.12 * smooth_field(paint, 12, rng))
    return replace(view, hu=view.hu + soft * paint, enhanced=True)


def _add_vessel_by_bone(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    radius_px = rng.uniform(4, 17) / view.pixel_mm
    thick_bone = functional.avg_pool2d(view.skeleton, 4)[0, 0] > 0.95
    if not thick_bone.any():
        return view
    anchor = rng.choice(thick_bone.nonzero().numpy()) * 4 + 1.5
    angle = rng.uniform(0, 2 * np.pi)
    bone = (view.skeleton + 1 - view.certainty)[0, 0].numpy() > 0.3
    # Walk out of the bone, then one radius further, so that the vessel just touches it.
    direction = np.array([np.sin(angle), np.cos(angle)])
    path = (anchor + np.arange(len(bone))[:, None] * direction).clip(0, len(bone) - 1).astype(int)
    edge = path[bone[path[:, 0], path[:, 1]].argmin()]
    cover = _disc(view, edge + direction * (radius_px - 1), radius_px, rng.uniform(0.8, 1.25))
    if (cover * view.skeleton).sum() > 0.15 * cover.sum():
        return view  # No vessel lies in the spinal canal or between a vertebra's processes.
    return _fill(view, cover, rng.uniform(110, 550))


def _add_pooled_contrast(view: Anatomy, rng: np.random.Generator) -> Anatomy:
    clear = (view.hu > -150) & (view.skeleton < 0.1) & (view.certainty > 0.9)
    room = functional.avg_pool2d(clear.float(), 12, stride=4)[0, 0] > 0.99
    if not room.any():
        return view
    # Now and then as dense as undiluted contrast in a vein.
    hu = rng.uniform(150, 800) if rng.random() < 0.8 else rng.uniform(800, 2400)
    for centre in rng.choice(room.nonzero().numpy(), rng.integers(1, 6)) * 4 + 5.5:
        cover = _disc(view, centre, rng.uniform(5, 14) / view.pixel_mm, rng.uniform(0.6, 1.6))
        folds = (1.1 + smooth_field(view.hu, len(cover) // 3, rng)).clamp(0, 1)
        view = _fill(view, cover * folds, hu * rng.uniform(0.7, 1.2))
    return view


def _disc(view: Anatomy, centre: np.ndarray, radius_px: float, aspect: float) -> Tensor:
    steps = torch.arange(view.hu.shape[2], dtype=torch.float32)
    distance = torch.hypot((steps[:, None] - centre[0]) * aspect, (steps - centre[1]) / aspect)
    return ((radius_px - distance) * view.pixel_mm / 2.5 + 0.5).clamp(0, 1)


def _fill(view: Anatomy, cover: Tensor, hu: float) -> Anatomy:
    cover = cover * (1 - view.skeleton) * view.certainty
    return replace(view, hu=view.hu + cover * (hu - view.hu))
