"""Fan-beam projection by Joseph's method, and filtered back-projection.

Both work on many images at once, which share the cost of tracing each ray. The axis of rotation
passes through the image's centre. A position is (row, column), and at angle 0 the source lies on
the side of the last row.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray
from scipy import fft

Floats = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class FanBeam:
    """A full turn of evenly spaced views on a flat detector. Lengths are in mm, angles in radians.

    Attributes:
        source_mm: From the source to the centre.
        detector_mm: From the source to the detector.
        width_mm: The detector's whole width.
    """

    source_mm: float
    detector_mm: float
    width_mm: float
    bins: int
    views: int
    first_angle: float = 0.0

    @property
    def angles(self) -> NDArray[np.float64]:
        """The source's angle in each view, (views,)."""
        return self.first_angle + 2 * np.pi * np.arange(self.views) / self.views

    @property
    def centre_bin_mm(self) -> float:
        """A bin's width, scaled to the centre of rotation."""
        return self.width_mm / self.bins * self.source_mm / self.detector_mm

    @property
    def offsets_mm(self) -> NDArray[np.float64]:
        """Where each bin's ray crosses the line through the centre, (bins,)."""
        return (np.arange(self.bins) - (self.bins - 1) / 2) * self.centre_bin_mm


def project(images: Floats, pixel_mm: float, geometry: FanBeam) -> Floats:
    """Line integrals (..., views, bins) of images (..., rows, columns), in their unit times mm."""
    cos, sin = np.cos(geometry.angles)[:, None], np.sin(geometry.angles)[:, None]
    centre = (np.array(images.shape[-2:]) - 1) / 2
    sources = centre + np.hstack([cos, sin]) * geometry.source_mm / pixel_mm
    targets = centre + np.hstack([-sin, cos])[:, None] * geometry.offsets_mm[:, None] / pixel_mm
    sums = _integrate(_images_last(images), sources, targets)
    return _images_first(sums * np.float32(pixel_mm), images.shape[:-2])


def reconstruct(sinograms: Floats, geometry: FanBeam, size: int, pixel_mm: float) -> Floats:
    """Images (..., size, size), per mm, from line integrals (..., views, bins), by the ramp."""
    obliquity = geometry.source_mm / np.hypot(geometry.source_mm, geometry.offsets_mm)
    length = 2 * geometry.bins
    spectra = fft.rfft(sinograms * obliquity.astype(np.float32), length)
    filtered = fft.irfft(spectra * _ramp(length), length)[..., : geometry.bins]
    images = _back_project(
        _images_last(filtered),
        geometry.angles,
        geometry.source_mm / pixel_mm,
        geometry.centre_bin_mm / pixel_mm,
        size,
    )
    scale = np.pi / geometry.views / geometry.centre_bin_mm
    return _images_first(images * np.float32(scale), sinograms.shape[:-2])


def _ramp(length: int) -> Floats:
    """The band-limited ramp, made in space so that it does not shift the image's mean."""
    lags = np.abs(fft.fftfreq(length, 1 / length))
    kernel = -(lags % 2) / (np.pi * np.maximum(lags, 1)) ** 2
    kernel[0] = 0.25
    return fft.rfft(kernel).real.astype(np.float32)


def _images_last(arrays: Floats) -> Floats:
    stack = arrays.reshape(-1, *arrays.shape[-2:])
    return np.ascontiguousarray(stack.transpose(1, 2, 0), dtype=np.float32)


def _images_first(stack: Floats, leading: tuple[int, ...]) -> Floats:
    return np.ascontiguousarray(stack.transpose(2, 0, 1)).reshape(*leading, *stack.shape[:2])


@njit(cache=True, fastmath=True)
def trace(
    source: NDArray[np.float64],
    target: NDArray[np.float64],
    shape: tuple[int, int],
    pixels: NDArray[np.intp],
    weights: Floats,
) -> int:
    """Fill in the flat indices of the pixels along a line, and the length that each stands for.

    The two points are in pixels, and the arrays have room for twice the image's longer side.
    Returns the number of entries.
    """
    along = 0 if abs(target[0] - source[0]) >= abs(target[1] - source[1]) else 1
    across, strides = 1 - along, (shape[1], 1)
    slope = (target[across] - source[across]) / (target[along] - source[along])
    length = np.sqrt(1 + slope * slope)
    count = 0
    for step in range(shape[along]):
        crossing = source[across] + slope * (step - source[along])
        before = int(np.floor(crossing))
        for neighbour in (before, before + 1):
            if 0 <= neighbour < shape[across]:
                pixels[count] = step * strides[along] + neighbour * strides[across]
                weights[count] = length * (1 - abs(crossing - neighbour))
                count += 1
    return count


@njit(cache=True, fastmath=True, parallel=True)
def _integrate(stack: Floats, sources: NDArray[np.float64], targets: NDArray[np.float64]) -> Floats:
    rows, columns, depth = stack.shape
    values = stack.reshape(rows * columns, depth)
    views, rays, _ = targets.shape
    sums = np.zeros((views, rays, depth), np.float32)
    for view in prange(views):
        pixels = np.empty(2 * max(rows, columns), np.intp)
        weights = np.empty(len(pixels), np.float32)
        for ray in range(rays):
            total = sums[view, ray]
            for entry in range(
                trace(sources[view], targets[view, ray], (rows, columns), pixels, weights)
            ):
                pixel, weight = values[pixels[entry]], weights[entry]
                for image in range(depth):
                    total[image] += weight * pixel[image]
    return sums


@njit(cache=True, fastmath=True, parallel=True)
def _back_project(
    filtered: Floats, angles: NDArray[np.float64], source_px: float, bin_px: float, size: int
) -> Floats:
    views, bins, depth = filtered.shape
    cos, sin = np.cos(angles), np.sin(angles)
    images = np.zeros((size, size, depth), np.float32)
    for row in prange(size):
        for view in range(views):
            for column in range(size):
                down, right = row - (size - 1) / 2, column - (size - 1) / 2
                zoom = source_px / (source_px - down * cos[view] - right * sin[view])
                place = zoom * (right * cos[view] - down * sin[view]) / bin_px + (bins - 1) / 2
                if 0 <= place < bins - 1:
                    first = int(place)
                    second_weight = np.float32(zoom * zoom * (place - first))
                    first_weight = np.float32(zoom * zoom) - second_weight
                    total = images[row, column]
                    one, other = filtered[view, first], filtered[view, first + 1]
                    for image in range(depth):
                        total[image] += first_weight * one[image] + second_weight * other[image]
    return images
