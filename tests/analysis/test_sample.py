import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import convex_hull_image

from spectralzoo.analysis.sample import convex_outline, has_air_around

DOWN, RIGHT = np.indices((90, 100)) - np.array([44.5, 49.5])[:, None, None]


def porous(seed, slices=1):
    noise = np.random.default_rng(seed).standard_normal((slices, *DOWN.shape))
    field = ndimage.gaussian_filter(noise, (0, 3, 3))
    return field > np.quantile(field, 0.25)


@pytest.mark.parametrize("seed", range(20))
def test_the_outline_is_scikit_images_hull(seed):
    rng = np.random.default_rng(seed)
    solid = np.zeros(DOWN.shape, bool)
    for row, column in rng.integers(0, 85, (rng.integers(1, 7), 2)):
        solid[row : row + 4, column : column + 5] = True
    assert np.array_equal(convex_outline(solid), convex_hull_image(solid, offset_coordinates=False))


def test_dust_does_not_widen_the_outline():
    disc = np.hypot(DOWN, RIGHT) < 30
    dusty = disc.copy()
    dusty[2:4, 2:5] = True
    assert np.array_equal(convex_outline(dusty), disc)
    assert not convex_outline(dusty & ~disc).any()


@pytest.mark.parametrize("seed", range(5))
def test_a_crop_has_no_air_around_it_but_a_core_has(seed):
    rock = porous(seed, slices=1 + seed)
    assert not has_air_around(rock)
    assert has_air_around(rock & (np.hypot(DOWN, RIGHT) < 40))
    assert has_air_around(rock & (np.hypot(DOWN, RIGHT) < 58))  # Wider than the image.
    assert has_air_around(rock & (np.abs(RIGHT) < 47))
