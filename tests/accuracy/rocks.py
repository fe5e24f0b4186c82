"""Rocks with a known truth that the shipped network was not trained on."""

from dataclasses import dataclass

import numpy as np
import tifffile
import xraydb
from scipy import ndimage
from skimage.morphology import convex_hull_image

from spectralzoo.simulation.rock.phantoms import FINE
from spectralzoo.simulation.rock.scanner import MicroCT
from spectralzoo.workflows.rock.bases import trained_basis

MATERIALS = ("pore", "quartz", "calcite", "pyrite")
BINS_KEV = "20-30,30-40,40-50"


@dataclass(frozen=True)
class Rock:
    """`images` (bins, slices, rows, columns), true `fractions` (materials, ...) and `sample`."""

    images: np.ndarray
    fractions: np.ndarray
    sample: np.ndarray

    @property
    def porosity(self):
        return float(self.fractions[0][self.sample].mean())

    def errors(self, maps):
        """Each material's mean absolute error inside the sample."""
        return np.abs(maps - self.fractions)[:, self.sample].mean(axis=1)

    def save(self, folder, names=("bin_8", "bin_9", "bin_10"), **options):
        folder.mkdir(parents=True)
        for name, stack in zip(names, self.images, strict=False):
            tifffile.imwrite(folder / f"{name}.tif", stack, photometric="minisblack", **options)
        return folder


def default_basis():
    return trained_basis(MATERIALS, BINS_KEV)


def read_maps(folder, names=MATERIALS):
    maps = np.stack([tifffile.imread(folder / f"{name}.tif") for name in names])
    return maps.reshape(len(names), -1, *maps.shape[-2:])


def with_minerals(solid, seed=0):
    """Labels for a binary rock: quartz, with patches of 15% calcite and 2% pyrite."""
    rng = np.random.default_rng(seed)
    labels = solid.astype(np.uint8)
    for label, sigma, share in ((2, 7, 0.15), (3, 4, 0.02)):
        field = ndimage.gaussian_filter(rng.standard_normal(solid.shape), sigma, axes=(1, 2))
        labels[solid & (field < np.quantile(field, share))] = label
    return labels


def berea(data, slices=4):
    return with_minerals(tifffile.imread(data / "sandstone/berea.tif")[:: 400 // slices] > 0)


def versa(data, slices=4):
    """Its clay stands for calcite, and its bright mineral for pyrite."""
    labels = tifffile.imread(data / "sandstone/versa_labels.tif")[:: 8 // slices][:slices]
    return np.pad(np.array([0, 2, 1, 3], np.uint8)[labels], [(0, 0), (0, 0), (14, 14)])


def procedural(shape, seed=0):
    """Labels of a rock that needs no data, and none of our simulator."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), (0, 4, 4))
    return with_minerals(field > np.quantile(field, 0.22), seed + 1)


def cored(labels):
    """The labels within the largest circle that leaves some air on every side."""
    rows, columns = (np.arange(n) - (n - 1) / 2 for n in labels.shape[1:])
    return labels * (np.hypot(rows[:, None], columns) < 0.47 * min(labels.shape[1:]))


def middle(labels, rows, columns):
    top, left = (labels.shape[1] - rows) // 2, (labels.shape[2] - columns) // 2
    return labels[:, top : top + rows, left : left + columns]


def scanned(labels):
    """Labels of 256 or 1,024 pixels a side, in the paper's scanner."""
    zoom = 256 * FINE // labels.shape[1]
    phantoms = list(labels.repeat(zoom, axis=1).repeat(zoom, axis=2))
    scans = MicroCT(default_basis()).scan(phantoms, np.random.default_rng(0))
    fractions = np.stack([scan.fractions for scan in scans], axis=1)
    images = np.stack([scan.hardened + scan.noise for scan in scans], axis=1)
    return Rock(images, fractions, _outline(fractions))


def drawn(labels, blur_px=1.0, noise_per_cm=0.15, has_air=True):
    """Tabulated attenuation at each bin's middle, blurred, with white noise."""
    minerals = [("SiO2", 2.65), ("CaCO3", 2.71), ("FeS2", 5.01)]
    energies_ev = np.array([25e3, 35e3, 45e3])
    mu = [np.zeros(3), *(xraydb.material_mu(f, energies_ev, density) for f, density in minerals)]
    images = ndimage.gaussian_filter(np.transpose(mu)[:, labels], blur_px, axes=(2, 3))
    images += np.random.default_rng(0).normal(0, noise_per_cm, images.shape)
    fractions = (labels == np.arange(4)[:, None, None, None]).astype(np.float32)
    sample = _outline(fractions) if has_air else np.ones(labels.shape, bool)
    return Rock(images.astype(np.float32), fractions, sample)


def _outline(fractions):
    return np.stack([convex_hull_image(s, offset_coordinates=False) for s in fractions[0] < 0.5])


#: How each is made from the folder of real data, and the error in porosity that it may have.
REAL_ROCKS = {
    "Berea, scanned": (lambda data: scanned(cored(middle(berea(data), 256, 256))), 0.005),
    "Versa, whole core, scanned": (lambda data: scanned(versa(data)), 0.005),
    "Versa, own voxels, scanned": (lambda d: scanned(cored(middle(versa(d), 256, 256))), 0.005),
    "Berea, drawn": (lambda data: drawn(middle(berea(data), 301, 389), has_air=False), 0.01),
    "Versa, drawn": (lambda data: drawn(versa(data, 2)[..., 14:-14]), 0.01),
}
