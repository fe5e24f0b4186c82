"""Telling Hounsfield units from what is often passed in their place."""

from pathlib import Path

import numpy as np

from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels

AIR_HU = -1000.0

#: Scanners pad with -1500, -2000, -2048 or -3024; the noise of air stays well above.
PADDING_HU = -1500.0

_SAMPLE_SIZE = 200_000


def padding_to_air(hu: Voxels) -> Voxels:
    """Set the padding outside the field of view to air, in place."""
    np.copyto(hu, AIR_HU, where=hu <= PADDING_HU)
    return hu


def thin_out(plane: Voxels, planes: int) -> Voxels:
    """One plane's share of the sample for `check_hounsfield`, taken evenly across it."""
    stride = max(1, int((plane.size * planes / _SAMPLE_SIZE) ** 0.5))
    return plane[stride // 2 :: stride, stride // 2 :: stride].flatten()


def check_hounsfield(sample: Voxels, source: Path, *, declared: bool = False) -> None:
    """Refuse a sample of a scan's values that cannot be HU.

    Missing air proves nothing, since a field of view may lie inside the body: each refusal rests
    on a positive sign of another scale. `declared` says that the header rescales to negative
    values, which outweighs the signs that a noise-free water phantom shows too.
    """
    values = sample[sample > PADDING_HU]
    if values.size == 0:
        found = "nothing but padding"
    elif _is_shifted(values):
        found = "HU + 1024 (soft tissue lies near 1000)"
    elif _is_rescaled_twice(sample):
        found = "HU - 1024 (air lies near -2000)"
    elif _is_clipped(values):
        found = "HU clipped to a window"
    elif np.median(values) > 3000:
        found = "uncalibrated grey values"
    elif declared:
        return
    elif np.abs(values).max() <= 20:
        found = "a normalised image, a mask or attenuation coefficients"
    elif values.min() == 0 and values.max() == 255:
        found = "an 8-bit windowed image"
    elif _has_floor_at_zero(values):
        found = "MR, a windowed image or HU with an offset (the background lies at 0)"
    else:
        return
    raise InputError(
        f"{source}: values from about {sample.min():.4g} to {sample.max():.4g} look like {found}, "
        "not Hounsfield units (air -1000, water 0); export the original CT in HU."
    )


def _share(values: Voxels, low: float, high: float) -> float:
    return float(np.mean((low <= values) & (values < high)))


def _is_shifted(values: Voxels) -> bool:
    """Whether soft tissue peaks 1024 too high, with no lung and no edge of skin in its place."""
    if _share(values, -950, -200) > 0.001:
        return False
    # What lies lower is either shifted padding or the air of a phantom with sharp edges.
    needed = 0.25 if values.min() < -950 else 0.1
    inside = values[values >= -950]
    if inside.size == 0:
        return False
    # Real bone has no such peak: it grows steadily rarer from 500 HU upwards.
    bone = 2 * _share(inside, 500, 800)
    # A neck or a limb fills little of the image, but has the twin peaks of fat and muscle.
    fat, muscle = _share(inside, 890, 960), _share(inside, 1040, 1110)
    is_small_body = min(fat, muscle) > 0.002 and fat + muscle > max(0.02, bone)
    return is_small_body or _share(inside, 875, 1175) > max(needed, bone)


def _is_rescaled_twice(sample: Voxels) -> bool:
    """Whether there is no soft tissue, and what would pass for padding has the noise of air."""
    _, counts = np.unique(sample[sample <= PADDING_HU].round(), return_counts=True)
    noisy = np.sort(counts)[:-2].sum()  # Less the true padding, and air clipped at its floor.
    return bool(noisy > 0.05 * sample.size) and _share(sample, -200, 200) < 0.02


def _is_clipped(values: Voxels) -> bool:
    """Whether noisy values pile up at a floor well above air, which would then pass for tissue."""
    floor = values.min()
    return bool(-900 < floor < 0 and np.mean(values == floor) > 0.1 and np.unique(values).size > 50)


def _has_floor_at_zero(values: Voxels) -> bool:
    """Whether values pile up just above zero. In HU, noise would carry some of them below."""
    near_zero = float(np.percentile(values, 99)) / 50
    return bool(values.min() >= 0) and _share(values, 0, near_zero) > 0.01
