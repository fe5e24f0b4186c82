import numpy as np
import pytest

from spectralzoo.physics.projection import FanBeam, project, reconstruct

GEOMETRY = FanBeam(source_mm=100, detector_mm=180, width_mm=130, bins=200, views=180)
PIXEL_MM = 0.2
SIZE = 240


def disc(centre_mm, radius_mm, size=SIZE):
    """Partial volume included, from a grid four times finer."""
    fine = (np.arange(4 * size) - (4 * size - 1) / 2) * PIXEL_MM / 4
    inside = np.hypot(fine[:, None] - centre_mm[0], fine - centre_mm[1]) < radius_mm
    return inside.reshape(size, 4, size, 4).mean(axis=(1, 3), dtype=np.float32)


def chords(centre_mm, radius_mm):
    """The closed form: twice the root of the radius squared less the ray's distance squared."""
    source = GEOMETRY.source_mm * np.exp(1j * GEOMETRY.angles)[:, None]
    ray = 1j * source / GEOMETRY.source_mm * GEOMETRY.offsets_mm - source
    distance = ((complex(*centre_mm) - source) / (ray / abs(ray))).imag
    return 2 * np.sqrt(np.maximum(radius_mm**2 - distance**2, 0))


@pytest.mark.parametrize("seed", range(3))
def test_line_integrals_of_discs_are_their_chords(seed):
    rng = np.random.default_rng(seed)
    discs = [(rng.uniform(-8, 8, 2), rng.uniform(8, 14)) for _ in range(2)]
    found = project(np.stack([disc(*one) for one in discs]), PIXEL_MM, GEOMETRY)
    for sinogram, one in zip(found, discs, strict=True):
        exact = chords(*one)
        assert sinogram[exact > one[1]] == pytest.approx(exact[exact > one[1]], rel=0.01)


def test_exact_chords_reconstruct_to_the_disc():
    image = reconstruct(chords((7, -4), 12).astype(np.float32), GEOMETRY, SIZE, PIXEL_MM)
    assert image[disc((7, -4), 10.5) == 1] == pytest.approx(1, abs=0.01)
    assert np.abs(image - disc((7, -4), 12)).mean() < 0.02
