"""Small simulated data sets to try the bundles on. Volumes are (slices, rows, columns)."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.physics.bases import load_basis

NOISE_HU = 12.0
ROD_RADIUS_MM = 11.0
#: Material, centre (x, y) in mm, and iodine in mg/mL. Each is a rod in a cylinder of muscle.
RODS = [
    ("muscle", 0, 0, None),
    ("adipose", 0, -55, None),
    ("bone", 0, 55, None),
    ("iodine", -48, -28, 2),
    ("iodine", -48, 28, 5),
    ("iodine", 48, -28, 10),
    ("iodine", 48, 28, 15),
]


def rod_phantom(size: int, pixel_mm: float, slices: int = 4) -> NDArray[np.float64]:
    """A pair (2, slices, size, size) in HU at 100 and Sn140 kVp, centred on the origin."""
    basis = load_basis()
    hu = dict(zip(basis.materials, basis.pair_hu, strict=True))
    per_mg_ml = (hu["iodine"] - hu["muscle"]) / basis.iodine_mg_ml["iodine"]
    y, x = (np.indices((size, size)) - (size - 1) / 2) * pixel_mm
    image = np.where(np.hypot(x, y)[..., None] < 90, hu["muscle"], hu["air"])
    for material, x_mm, y_mm, mg_ml in RODS:
        values = hu[material] if mg_ml is None else hu["muscle"] + mg_ml * per_mg_ml
        image[np.hypot(x - x_mm, y - y_mm) < ROD_RADIUS_MM] = values
    pair = ndimage.gaussian_filter(image.transpose(2, 0, 1), 0.6, axes=(1, 2))
    return np.random.default_rng(0).normal(pair[:, None], NOISE_HU, (2, slices, size, size))


def lung_nodule(
    diameter_mm: float, seed: int, size: int = 40
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """A cube of lung in HU with a lumpy nodule in its middle, and its mask; voxels are 1 mm."""
    rng = np.random.default_rng(seed)
    lumps, vessels = (ndimage.gaussian_filter(rng.normal(size=(size,) * 3), s) for s in (3, 1.5))
    radius = np.linalg.norm(np.indices((size,) * 3) - (size - 1) / 2, axis=0)
    mask = radius < diameter_mm / 2 * (1 + 0.15 * lumps / lumps.std())
    hu = np.where(mask | (vessels > 2.2 * vessels.std()), rng.uniform(0, 80), -850.0)
    return rng.normal(ndimage.gaussian_filter(hu, 0.7), NOISE_HU), mask
