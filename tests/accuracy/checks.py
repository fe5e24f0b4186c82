"""What the maps must say in known tissue, measured on real scans and on harder copies of them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from spectralzoo.analysis.regions import locate_disc
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.rois import read_rois
from spectralzoo.networks.decomposition import Decomposition
from spectralzoo.networks.generator import DectGenerator
from spectralzoo.networks.mmdx import MMDX
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.consistency import match_scan
from spectralzoo.physics.tissue_model import estimate_pair, tissue_fractions
from spectralzoo.workflows.inferer import load_weights

WEIGHTS = Path(__file__).resolve().parents[2] / "bundles/mmdx_decomposition/models/model.pt"
# Model-labelled discs in unenhanced patients of the training folders whom training holds out.
UNENHANCED_ROIS = Path(__file__).with_name("unenhanced_rois.csv")
ENHANCING = ("aorta", "liver", "spleen", "kidney_cortex")


@dataclass(frozen=True)
class Region:
    """A disc's means. An excess is a fraction times the material's HU above muscle's."""

    tissue: str
    hu: float
    low: float
    high: float
    fractions: dict
    excess: dict
    explained_hu: float


@cache
def networks(weights=WEIGHTS, precision="auto"):
    """The shipped method: (slices, kVp, pixel size) to the pair and the final fractions."""
    basis = load_basis()
    both = Decomposition(MMDX(basis), DectGenerator(basis))
    load_weights(both, weights, "cpu").eval()

    @torch.no_grad()
    def method(scan, kvp, pixel_mm):
        with mixed_precision("cpu", precision):
            pair = both.generator(scan, basis.low_weight(kvp), pixel_mm)
            fractions = both.decomposer(pair)
        return pair, match_scan(fractions, scan, torch.from_numpy(basis.scan_hu(kvp)))

    return method


def lookup(bone_from_hu):
    """The baseline, which sees each voxel's HU alone: iodine below a threshold, bone above it."""
    basis = load_basis()

    def method(scan, kvp, pixel_mm):
        context = torch.cat([scan > bone_from_hu, torch.ones_like(scan), scan > -250], 1).float()
        material_hu = torch.from_numpy(basis.scan_hu(kvp)).float()
        capped = scan.clamp(max=material_hu[3])
        pair_hu, weight = torch.from_numpy(basis.pair_hu).float(), basis.low_weight(kvp)
        return (
            estimate_pair(scan, context, pair_hu, torch.tensor([weight])),
            tissue_fractions(capped, 1 - context[:, :1], context[:, 2:], material_hu),
        )

    return method


def unchanged(image, index_to_lps, centre):
    return image, index_to_lps


def resampled(pixel_mm):
    def alter(image, index_to_lps, centre):
        old_mm = np.linalg.norm(index_to_lps[:3, 1])
        size = round(len(image) * old_mm / pixel_mm)
        smaller = torch.nn.functional.interpolate(
            torch.from_numpy(image)[None, None], (size, size), mode="bilinear", antialias=True
        )
        step = len(image) / size
        shift = (step - 1) / 2
        new_to_old = [[1, 0, 0, 0], [0, step, 0, shift], [0, 0, step, shift], [0, 0, 0, 1]]
        return smaller[0, 0].numpy(), index_to_lps @ new_to_old

    return alter


def noisy(image, index_to_lps, centre):
    noise = np.random.default_rng(0).normal(0, 25, image.shape)
    return (image + noise).astype(np.float32), index_to_lps


def sharpened(image, index_to_lps, centre):
    return image + 1.5 * (image - ndimage.gaussian_filter(image, 1.0)), index_to_lps


def upside_down(image, index_to_lps, centre):
    """A prone patient whose header does not say so; a right header is undone on reading."""
    last = len(image) - 1
    turn = [[1, 0, 0, 0], [0, -1, 0, last], [0, 0, -1, last], [0, 0, 0, 1]]
    return image[::-1, ::-1].copy(), index_to_lps @ turn


def cropped(image, index_to_lps, centre):
    """A field of view of 160 mm around the region."""
    half = round(80 / np.linalg.norm(index_to_lps[:3, 1]))
    top, left = (int(np.clip(index - half, 0, len(image) - 2 * half)) for index in centre)
    shift = [[1, 0, 0, 0], [0, 1, 0, top], [0, 0, 1, left], [0, 0, 0, 1]]
    return image[top : top + 2 * half, left : left + 2 * half].copy(), index_to_lps @ shift


VARIANTS = {
    "as scanned": unchanged,
    "1.5 mm pixels": resampled(1.5),
    "3 mm pixels": resampled(3.0),
    "25 HU of added noise": noisy,
    "sharpened": sharpened,
    "upside down": upside_down,
    "160 mm field of view": cropped,
}


@cache
def read_scan(path):
    scan = open_scan(path)
    return scan, scan.read()


def mean_over(disc, images):
    return images[..., disc.rows, disc.columns].mean(axis=-1, dtype=np.float64)


def measure(method, folder, table, alter=unchanged):
    """Each region of a table, whose scans lie in `folder`."""
    basis, regions = load_basis(), []
    for roi in read_rois(table):
        scan, volume = read_scan(folder / roi.columns["scan"])
        disc = locate_disc(roi.centre_mm, roi.radius_mm, scan.index_to_lps, scan.shape)
        centre = disc.rows.mean(), disc.columns.mean()
        image, index_to_lps = alter(volume[disc.slice_index], scan.index_to_lps, centre)
        disc = locate_disc(roi.centre_mm, roi.radius_mm, index_to_lps, (len(volume), *image.shape))
        kvp, pixel_mm = scan.energy or 120, tuple(np.linalg.norm(index_to_lps[:3, 1:3], axis=0))
        pair, maps = method(torch.from_numpy(image)[None, None], kvp, pixel_mm)
        fractions, material_hu = mean_over(disc, maps[0].numpy()), basis.scan_hu(kvp)
        excess = fractions * (material_hu - material_hu[basis.materials.index("muscle")])
        regions.append(
            Region(
                roi.columns["tissue"],
                float(mean_over(disc, image)),
                *mean_over(disc, pair[0].numpy()),
                dict(zip(basis.materials, fractions, strict=True)),
                dict(zip(basis.materials, excess, strict=True)),
                fractions @ material_hu,
            )
        )
    return regions


def tissue_holds(region):
    """Whether the composition suits the tissue; None for a tissue that has no rule."""
    hu, fractions, excess = region.hu, region.fractions, region.excess
    if region.tissue in ENHANCING:
        return excess["iodine"] >= 0.7 * (hu - 65) and excess["bone"] <= max(25, 0.1 * (hu - 65))
    return {
        "vertebra": excess["bone"] >= 0.7 * (hu - 50) and excess["iodine"] <= 25,
        "lung": fractions["adipose"] <= 0.03,
        "subcutaneous_fat": fractions["adipose"] >= 0.85,
        "muscle": fractions["muscle"] >= 0.75 and fractions["bone"] <= 0.01,
        "outside_air": fractions["air"] >= 0.97,
    }.get(region.tissue)


def holds(region):
    """The tissue's rule and, inside the body, the HU given back."""
    gives_hu_back = region.tissue == "outside_air" or abs(region.explained_hu - region.hu) <= 8
    return gives_hu_back and tissue_holds(region) in (True, None)


def pair_holds(region):
    """The pair brackets the scan, and has the tissue's real dependence on energy."""
    low, high = region.low, region.high
    brackets = min(low, high) - 3 <= region.hu <= max(low, high) + 3
    return brackets and {
        "aorta": 1.6 <= (low - 45) / (high - 45) <= 2.4,
        "vertebra": 1.1 <= low / high <= 1.7,
        "subcutaneous_fat": 8 <= high - low <= 35,
    }.get(region.tissue, True)


def unenhanced_holds(region):
    return region.excess["iodine"] <= 10 and region.fractions["bone"] <= 0.01


def flips(method, path):
    """How dense tissue changes between bone and iodine from one slice to the next.

    Returns:
        The share of voxels that change, among those above 90 HU in both slices, and the area in
        mm² of the largest patch that differs from both its neighbours while they agree.
    """
    scan, volume = read_scan(path)
    labels = []
    for image in volume:
        maps = method(torch.from_numpy(image)[None, None], scan.energy, scan.pixel_mm)[1][0].numpy()
        is_dense = ndimage.gaussian_filter(image, 1) > 90
        labels.append(np.where(maps[3] > maps[4], np.int8(1), np.int8(-1)) * is_dense)
    neighbours = np.multiply(labels[1:], labels[:-1])
    largest = 0
    for lone in (neighbours[1:] < 0) & (neighbours[:-1] < 0):
        largest = max(largest, np.bincount(ndimage.label(lone)[0][lone], minlength=1).max())
    return np.sum(neighbours < 0) / np.sum(neighbours != 0), largest * np.prod(scan.pixel_mm)
