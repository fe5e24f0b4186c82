"""A breast phantom and its scan, after the AAPM 2022 DL-Spectral CT challenge.

There is no noise. The cupping, the streaks and the blur all come from the scan: a polychromatic
fan beam, few views, and filtered back-projection.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage

from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.materials import ALUMINIUM, WATER
from spectralzoo.physics.projection import FanBeam, project, reconstruct
from spectralzoo.physics.spectra import Spectrum

Floats = NDArray[np.float32]

SIZE = 512
PIXEL_MM = 180 / SIZE
LOW_VIEWS = FanBeam(source_mm=500, detector_mm=1000, width_mm=365.98, bins=1024, views=256)
VIEWS = {50: LOW_VIEWS, 80: replace(LOW_VIEWS, first_angle=np.pi / LOW_VIEWS.views)}
TUBE_FILTER = (ALUMINIUM, 0.25)
# Half a breast's width of water, behind which CT numbers are defined.
REFERENCE_DEPTH = (WATER, 8.0)
SKIN_MM = 1.2
EDGE_SIGMA_PX = 0.425  # One pixel at half maximum.


def breast_maps(seed: int) -> Floats:
    """Adipose, fibroglandular tissue and calcification, (3, rows, columns); the rest is air."""
    rng = np.random.default_rng(seed)
    axis_mm = (np.arange(SIZE) - (SIZE - 1) / 2) * PIXEL_MM
    radii_mm = rng.uniform(72, 84, 2)
    radius = np.hypot(axis_mm[:, None] / radii_mm[0], axis_mm / radii_mm[1])
    breast, skin = radius < 1, radius > 1 - SKIN_MM / radii_mm.mean()

    # Glands have a power spectrum that falls with the cube of frequency, and thin out to the skin.
    frequency = np.hypot(fft.fftfreq(SIZE)[:, None], fft.rfftfreq(SIZE))
    white = fft.rfft2(rng.standard_normal((SIZE, SIZE)))
    field = fft.irfft2(white * (frequency**2 + 0.01**2) ** -0.75)
    field = field / field.std() - 1.5 * radius**4
    glands = breast & (field > np.quantile(field[breast], rng.uniform(0.5, 0.8)))
    tissues = np.stack([breast & ~glands & ~skin, glands | (breast & skin)]).astype(np.float32)
    tissues = ndimage.gaussian_filter(tissues, EDGE_SIGMA_PX, axes=(1, 2))

    calcification = np.zeros((SIZE, SIZE), np.float32)
    for start in rng.choice(np.argwhere(glands & (radius < 0.9)), rng.integers(10, 26)):
        speck = start + np.cumsum(rng.integers(-1, 2, (rng.integers(1, 4), 2)), axis=0)
        calcification[*speck.T] = rng.uniform(0.1, 1, len(speck))
    return np.concatenate([tissues * (1 - calcification), calcification[None]])


def scan_breasts(maps: Floats) -> Floats:
    """Pairs (n, 2, rows, columns) in 1/cm of the three tissues' maps (n, 3, rows, columns)."""
    tissues = [
        load_basis("breast").composition[name] for name in load_basis("breast").materials[1:]
    ]
    images = []
    for kvp, geometry in VIEWS.items():
        spectrum = Spectrum.filtered(kvp, [TUBE_FILTER])
        mu = torch.tensor(np.array([t.mu_per_cm(spectrum.energy_kev) for t in tissues])).float()
        weight = torch.from_numpy(spectrum.weight).float()
        paths_cm = torch.from_numpy(project(maps, PIXEL_MM, geometry)).movedim(1, -1) / 10
        depth = torch.stack([-((-paths @ mu).exp_() @ weight).log() for paths in paths_cm])
        images.append(10 * reconstruct(depth.numpy(), geometry, maps.shape[-1], PIXEL_MM))
    rows, columns = np.indices(maps.shape[2:]) - (maps.shape[-1] - 1) / 2
    in_every_view = np.hypot(rows, columns) < maps.shape[-1] / 2
    return np.stack(images, axis=1) * in_every_view


def reference_spectra() -> Sequence[Spectrum]:
    """The two spectra in the middle of a breast."""
    return [Spectrum.filtered(kvp, [TUBE_FILTER, REFERENCE_DEPTH]) for kvp in VIEWS]


def to_hu(pairs_per_cm: Floats) -> Floats:
    """Turn pairs (..., 2, rows, columns) into CT numbers, in place."""
    water_per_cm = np.array([spectrum.mu_per_cm(WATER) for spectrum in reference_spectra()])
    pairs_per_cm *= (1000 / water_per_cm).astype(np.float32)[:, None, None]
    pairs_per_cm -= 1000
    return pairs_per_cm
