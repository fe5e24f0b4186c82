"""Other scales are refused, and unusual CT is not."""

from pathlib import Path

import numpy as np
import pytest

from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.hounsfield import check_hounsfield
from tests.io.synthetic import SHARED, needs_shared

RNG = np.random.default_rng(0)


def mixture(*parts):
    """Values from (percent, mean, SD) triples."""
    return np.concatenate([RNG.normal(mean, sd, 100 * n) for n, mean, sd in parts])


def check(values):
    check_hounsfield(np.asarray(values, dtype=np.float32).ravel(), Path("ct.nii"))


TORSO = mixture((50, -1000, 8), (8, -800, 80), (15, -100, 15), (24, 50, 15), (3, 500, 250))


@pytest.mark.parametrize(
    ("values", "found"),
    [
        (TORSO + 1024, r"HU \+ 1024"),
        (np.r_[TORSO, [-2048] * 2000] + 1024, r"HU \+ 1024"),
        (np.r_[TORSO, [-3024] * 2000] + 1024, r"HU \+ 1024"),
        (np.r_[TORSO, mixture((900, -1000, 15))] + 1024, r"HU \+ 1024"),
        (np.r_[TORSO, mixture((200, -1000, 5)), [-2048] * 8000] + 1024, r"HU \+ 1024"),
        (TORSO - 1024, "HU - 1024"),
        (np.clip(TORSO, -160, 240), "clipped to a window"),
        (np.clip((TORSO + 160) / 400, 0, 1) * 255, "8-bit windowed"),
        (np.clip((TORSO + 1000) / 2000, 0, 1), "normalised"),
        ((TORSO - TORSO.mean()) / TORSO.std(), "normalised"),
        (np.abs(mixture((50, 0, 10), (50, 400, 120))), "MR"),
        (TORSO + 32768, "uncalibrated"),
        (np.full(10, -3024), "nothing but padding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_scales_are_refused_with_what_was_found(values, found):
    with pytest.raises(InputError, match=rf"ct\.nii: values from .*{found}.*air -1000, water 0"):
        check(values)


ORDINARY = {
    "torso": TORSO,
    "aorta alone": mixture((40, 350, 20), (60, 70, 10)),
    "liver alone": mixture((100, 110, 12)),
    "vertebra alone": mixture((30, 50, 15), (45, 250, 120), (25, 750, 250)),
    "water phantom alone": mixture((100, 0, 10)),
    "air alone": np.full(100, -1000),
    "noise-free phantom": mixture((60, -1000, 0), (35, 40, 0), (5, 1000, 0)),
    "padded air": np.r_[mixture((50, -1000, 8)), [-2048] * 2000, [-3024] * 2000],
    "water with a Teflon rod": mixture((95, 0, 10), (5, 990, 10)),
    "noise-free fat and muscle": mixture((50, -100, 0), (50, 50, 0)),
    "clipped at air": np.clip(TORSO, -1000, 1000),
    "metal": np.r_[TORSO, [30_000] * 300],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ct_is_accepted_with_or_without_air(name):
    check(ORDINARY[name])


@needs_shared
def test_real_slices_pass_whole_and_cropped_but_not_shifted():
    for case in find_cases(SHARED / "ct_train").cases:
        hu = next(case.open().slabs(1))[0]
        check(hu[::4, ::4])
        for row, column in np.ndindex(4, 4):
            check(hu[128 + 64 * row :, 128 + 64 * column :][:64, :64])
        with pytest.raises(InputError, match="not Hounsfield"):
            check(hu[::4, ::4] + 1024)


@needs_shared
def test_a_real_chest_is_refused_when_its_shifted_padding_looks_like_air():
    hu = next(open_scan(SHARED / "ct_test/chest_contrast").slabs(1))[0]
    outside = np.hypot(*(np.indices(hu.shape) - 255.5)) > 256
    with pytest.raises(InputError, match=r"HU \+ 1024"):
        check(np.where(outside, -2048, hu) + 1024)
