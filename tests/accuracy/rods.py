"""A rod phantom that shares nothing with our simulator: xraydb's materials and SpekPy's spectra."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import spekpy
import xraydb
from scipy import ndimage

SIZE, PIXEL_MM, ROD_PX = 384, 0.7, 16
IODINE_MG_ML = (0, 1, 2, 5, 10, 15)
PAIRS = ("50keV,100keV", "80kVp,140kVp", "100kVp,Sn140kVp")

# Grams of each element in a millilitre, from ICRU Report 44.
MUSCLE = {"H": 0.107, "C": 0.150, "N": 0.036, "O": 0.745, "P": 0.002, "S": 0.003, "K": 0.004}
BONE = {"H": 0.065, "C": 0.298, "N": 0.081, "O": 0.835, "P": 0.198, "S": 0.006, "Ca": 0.432}
PLASTICS = {
    "water": ("H2O", 1.0),
    "pmma": ("C5H8O2", 1.19),
    "polyethylene": ("C2H4", 0.94),
    "teflon": ("C2F4", 2.2),
}


@cache
def spectrum(name):
    if name.endswith("keV"):
        return np.array([float(name[:-3])]), np.ones(1)
    tube = spekpy.Spek(kvp=int(name.removeprefix("Sn")[:-3]), th=7).filter("Al", 7)
    kev, photons = (
        tube.filter("Water, Liquid", 200).filter("Sn", 0.4 * ("Sn" in name)).get_spectrum()
    )
    return kev, kev * photons


def hu(material, energy):
    """The CT number of grams by element, or of a formula and a density."""
    kev, weights = spectrum(energy)
    if isinstance(material, dict):
        mu = sum(g * xraydb.mu_elam(element, 1000 * kev) for element, g in material.items())
    else:
        mu = xraydb.material_mu(material[0], 1000 * kev, material[1])
    return 1000 * (weights @ mu / (weights @ xraydb.material_mu("H2O", 1000 * kev, 1.0)) - 1)


@dataclass(frozen=True)
class Rod:
    material: object
    mg_ml: float
    row: float
    column: float

    @property
    def radius(self):
        rows, columns = np.indices((SIZE, SIZE))
        return np.hypot(rows - self.row, columns - self.column)

    @property
    def core(self):
        return self.radius < 0.7 * ROD_PX


def on_rings(materials):
    """Rods of (material, mg/mL), on two rings."""
    places = [
        (60 + 60 * (n % 2)) * np.exp(2j * np.pi * n / len(materials)) for n in range(len(materials))
    ]
    return [
        Rod(*material, SIZE / 2 + place.real, SIZE / 2 + place.imag)
        for material, place in zip(materials, places, strict=True)
    ]


def iodine_and_bone(energies):
    """Iodine rods, and for each a bone rod of the same mean HU."""

    def excess(material):
        return sum(hu(material, energy) - hu(MUSCLE, energy) for energy in energies.split(","))

    materials = [({**MUSCLE, "I": mg / 1000}, mg) for mg in IODINE_MG_ML]
    for iodine, _ in materials[1:]:
        share = excess(iodine) / excess(BONE)
        mixture = {
            e: share * BONE.get(e, 0) + (1 - share) * MUSCLE.get(e, 0) for e in BONE | MUSCLE
        }
        materials.append((mixture, 0))
    return on_rings(materials)


def scan(rods, energies, noise_hu, grain_px=0.0, seed=0):
    """The pair (2, rows, columns) of rods in a cylinder of muscle."""
    rng, images = np.random.default_rng(seed), []
    for energy in energies.split(","):
        image = np.where(Rod(None, 0, SIZE / 2, SIZE / 2).radius < 170, hu(MUSCLE, energy), -1000)
        for rod in rods:
            image[rod.radius < ROD_PX] = hu(rod.material, energy)
        noise = ndimage.gaussian_filter(rng.standard_normal(image.shape), grain_px)
        images.append(ndimage.gaussian_filter(image, 0.7) + noise_hu * noise / noise.std())
    return np.float32(images)


def edge_width(image, rod):
    """The pixels over which the mean around a rod falls from 90% to 10%."""
    radii = np.arange(ROD_PX - 8, ROD_PX + 9)
    profile = ndimage.mean(image, np.rint(rod.radius), radii)
    rise = np.maximum.accumulate((profile - profile[0]) / (profile[-1] - profile[0]))
    return np.ptp(np.interp([0.1, 0.9], rise, radii))
