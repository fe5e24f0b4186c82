import numpy as np
import pytest

from spectralzoo.physics.bin_spectra import STORED_KVP, STORED_SPECTRUM, tube_spectrum
from spectralzoo.physics.minerals import BinBasis, mineral
from spectralzoo.simulation.rock.phantoms import FINE, PHANTOMS, fractions_of
from spectralzoo.simulation.rock.scanner import MicroCT
from tests.accuracy.rocks import default_basis

SIZE = 64
RADIUS = np.hypot(*(np.indices((FINE * SIZE,) * 2) - (FINE * SIZE - 1) / 2)) / FINE
CORE = (RADIUS < 28).astype(np.uint8)
MIDDLE, RIM = RADIUS[::FINE, ::FINE] < 8, np.abs(RADIUS[::FINE, ::FINE] - 24) < 1


def scan(basis, scale=1.0, **settings):
    return MicroCT(basis, size=SIZE, **settings).scan([CORE], np.random.default_rng(0), [scale])[0]


def test_the_stored_spectrum_is_spekpys():
    pytest.importorskip("spekpy")
    stored = np.loadtxt(STORED_SPECTRUM, delimiter=",")
    assert stored == pytest.approx(np.column_stack(tube_spectrum(STORED_KVP))[7:], rel=1e-3)


def test_quartz_attenuates_as_nist_tabulates():
    # Si and O at 30 keV are 1.436 and 0.3779 cm2/g, and quartz is 46.74% silicon by mass.
    expected = 2.65 * (0.4674 * 1.436 + 0.5326 * 0.3779)
    assert mineral("quartz").mu_per_cm(30) == pytest.approx(expected, rel=0.005)


def test_a_thin_sample_shows_the_tables_values_and_a_thick_one_cups():
    basis = default_basis()
    thin, thick = (scan(basis, scale).hardened for scale in (0.01, 1.0))
    assert thin[:, MIDDLE].mean(axis=1) == pytest.approx(basis.values[1], rel=0.05)
    assert thick[0, MIDDLE].mean() < 0.95 * thick[0, RIM].mean() < 0.95 * thin[0, RIM].mean()


def test_four_times_the_photons_halve_the_noise():
    low, high = (scan(default_basis(), photons=photons).noise.std() for photons in (1e5, 4e5))
    assert low / high == pytest.approx(2, rel=0.05)


def test_measured_values_come_back_in_their_own_unit():
    image = scan(BinBasis.measured({"rock": [9000, 700], "air": [5000, 100]})).hardened
    assert image[:, MIDDLE].mean(axis=1) == pytest.approx([9000, 700], rel=0.01)
    assert image[:, 0, 0] == pytest.approx([5000, 100])


@pytest.mark.parametrize("minerals", [1, 3, 5])
@pytest.mark.parametrize("kind", PHANTOMS)
def test_phantoms_hold_every_mineral_with_partial_volume_and_air_around(kind, minerals):
    rng = np.random.default_rng(0)
    fractions = np.stack(
        [fractions_of(PHANTOMS[kind](rng, SIZE, minerals), minerals + 1) for _ in range(8)]
    )
    assert fractions.sum(axis=1) == pytest.approx(1)
    assert ((fractions > 0) & (fractions < 1)).any(axis=(0, 2, 3)).all()
    assert (fractions[:, 0, :4, :4] == 1).all()
