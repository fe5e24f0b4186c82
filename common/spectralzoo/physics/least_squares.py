"""Each voxel's volume fractions by least squares, for any number of bins and materials."""

from itertools import combinations

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

MAX_MATERIALS = 10


class ConstrainedLeastSquares:
    """The fractions, not negative and summing to 1, whose mixture lies nearest to a voxel.

    The answer is exact: it lies inside one face of the simplex, so every face is solved without
    bounds and the best solution within bounds is kept. Each bin counts relative to the spread of
    the materials' values in it, so a bin's gain and offset change nothing.

    Args:
        values: (materials, bins).
    """

    def __init__(self, values: NDArray[np.float64]) -> None:
        self._centre, self._spread = values.mean(axis=0), np.ptp(values, axis=0)
        corners = (values - self._centre) / self._spread
        materials, bins = corners.shape
        # With more corners than bins + 1, a face holds no point that a smaller one lacks.
        faces = [
            face
            for size in range(1, min(materials, bins + 1) + 1)
            for face in combinations(range(materials), size)
        ]
        self._solvers = np.stack([_solver(corners, face) for face in faces])
        self._corners = corners

    def __call__(self, images: Tensor) -> Tensor:
        """Fractions (batch, materials, rows, columns) of images (batch, bins, rows, columns)."""
        # In float64, as the bins are almost collinear and rounding would pick the wrong face.
        points = (images.movedim(1, -1).numpy(force=True) - self._centre) / self._spread
        flat = np.ascontiguousarray(points.reshape(-1, points.shape[-1]))
        fractions = torch.from_numpy(_best_faces(flat, self._solvers, self._corners))
        return fractions.to(images.device).view(*points.shape[:-1], -1).movedim(-1, 1)


def noise_by_bin(images: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each bin's standard deviation, from images (bins, ..., columns), less masked areas."""
    # The median difference of pixels 3 apart, which edges hardly move, is 0.95 of it.
    differences = np.abs(images[..., 3:] - images[..., :-3]).reshape(len(images), -1)
    return np.array([np.median(one[one > 0]) / 0.95 if one.any() else 0 for one in differences])


def fraction_noise(values: NDArray[np.float64], noise: NDArray[np.float64]) -> float:
    """The largest standard deviation of a fraction without bounds; infinite if none is unique."""
    edges = ((values[1:] - values[0]) / np.ptp(values, axis=0)).T
    if np.linalg.matrix_rank(edges) < edges.shape[1]:
        return np.inf
    per_bin = np.linalg.pinv(edges) * noise / np.ptp(values, axis=0)
    return float(np.linalg.norm([*per_bin, per_bin.sum(axis=0)], axis=1).max())


def _solver(corners: NDArray[np.float64], face: tuple[int, ...]) -> NDArray[np.float64]:
    """The matrix (materials, bins + 1) from a point, with a 1 appended, to fractions on a face."""
    first, *others = face
    inverse = np.linalg.pinv((corners[others] - corners[first]).T)
    solver = np.zeros((len(corners), corners.shape[1] + 1))
    solver[others] = np.column_stack([inverse, -inverse @ corners[first]])
    solver[first] = -solver.sum(axis=0)
    solver[first, -1] += 1
    return solver


@njit(cache=True)
def _best_faces(
    points: NDArray[np.float64], solvers: NDArray[np.float64], corners: NDArray[np.float64]
) -> NDArray[np.float32]:
    materials, bins = corners.shape
    fractions, candidate = np.zeros((len(points), materials), np.float32), np.empty(materials)
    for voxel in range(len(points)):
        least_error = np.inf
        for face in range(len(solvers)):
            for material in range(materials):
                share = solvers[face, material, bins]
                for index in range(bins):
                    share += solvers[face, material, index] * points[voxel, index]
                if share < 0:
                    break
                candidate[material] = share
            else:
                error = 0.0
                for index in range(bins):
                    residual = -points[voxel, index]
                    for material in range(materials):
                        residual += candidate[material] * corners[material, index]
                    error += residual * residual
                if error < least_error:
                    least_error = error
                    for material in range(materials):
                        fractions[voxel, material] = candidate[material]
    return fractions
