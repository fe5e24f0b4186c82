import numpy as np
import pytest

from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.materials import WATER, Material
from spectralzoo.physics.spectra import Spectrum

ENERGIES_KEV = [40, 60, 100]
# Mass attenuation in cm²/g, from Hubbell and Seltzer's NIST tables.
NIST = {
    "water": [0.2683, 0.2059, 0.1707],
    "adipose": [0.2396, 0.1974, 0.1688],
    "muscle": [0.2685, 0.2048, 0.1693],
    "bone": [0.6655, 0.3148, 0.1855],
    "pmma": [0.2350, 0.1924, 0.1641],
    "pure iodine": [22.10, 7.579, 1.942],
}


@pytest.mark.parametrize("name", NIST)
def test_attenuation_agrees_with_nist(name):
    material = {
        **load_basis().composition,
        "water": WATER,
        "pmma": Material.from_formula("C5H8O2", 1.19),
        "pure iodine": Material.from_formula("I", 4.93),
    }[name]
    per_gram = material.mu_per_cm(ENERGIES_KEV) / sum(material.element_g_ml.values())
    assert per_gram == pytest.approx(NIST[name], rel=0.003)


def test_dissolved_iodine_adds_its_own_attenuation():
    hu = Spectrum.monoenergetic(60).hu(WATER.with_solute("I", 10))
    assert hu == pytest.approx(1000 * 0.010 * 7.579 / 0.2059, rel=0.003)


@pytest.mark.parametrize(("kvp", "tin"), [(80, False), (100, False), (120, False), (140, True)])
def test_tube_spectra_give_spekpys_ct_numbers(kvp, tin):
    spekpy = pytest.importorskip("spekpy")
    tube = spekpy.Spek(kvp=kvp, th=7).filter("Al", 7).filter("Water, Liquid", 200)
    energy_kev, photons = tube.filter("Sn", 0.4 * tin).get_spectrum()
    reference = Spectrum(energy_kev, energy_kev * photons / (energy_kev @ photons))
    basis = load_basis()
    assert basis.hu(Spectrum.tube(kvp, tin=tin)) == pytest.approx(basis.hu(reference), rel=0.05)


def test_the_pair_has_the_papers_iodine_ratio_and_fat():
    _, adipose, muscle, _, iodine = load_basis().pair_hu
    low, high = iodine - muscle
    assert low / high == pytest.approx((434.7 - 61.9) / (226.8 - 62.9), rel=0.03)
    assert adipose == pytest.approx([-111.7, -87.0], abs=6)


@pytest.mark.parametrize("kvp", [80, 100, 110, 120, 140])
def test_a_scan_at_any_voltage_is_a_blend_of_the_pair(kvp):
    basis = load_basis()
    assert np.allclose(basis.scan_hu(kvp), basis.hu(Spectrum.tube(kvp)), rtol=0.01, atol=0.5)


def test_impossible_values_are_named():
    with pytest.raises(ValueError, match="got 12000"):
        Spectrum.tube(12000)
    with pytest.raises(ValueError, match="got -1 g/mL"):
        Material.from_formula("H2O", -1)
    with pytest.raises(ValueError, match=r"choose from .*routine"):
        load_basis("rutine")
