"""Direct inversion of a dual-energy pair, for any number of materials (MMDX, equation 2)."""

from itertools import combinations

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import ConvexHull
from torch import Tensor


def direct_inversion(pair: Tensor, pair_hu: ArrayLike) -> Tensor:
    """Explain each pixel by the three materials whose triangle holds it in the (low, high) plane.

    Where several triangles hold a pixel, one of the fan around the material nearest to water wins,
    or else the smallest: tissue is more likely a mixture of similar materials. A pixel outside
    them all goes to the nearest point of their hull.

    Args:
        pair: (batch, 2, rows, columns), in the unit of ``pair_hu``.
        pair_hu: each material at both energies, (materials, 2).

    Returns:
        Volume fractions, (batch, materials, rows, columns).
    """
    corners = np.asarray(pair_hu, dtype=np.float64)
    triangles = _triangles_best_last(corners)
    if not triangles:
        raise ValueError("direct inversion needs three materials that are not on one line")
    points = pair.flatten(2)
    fractions = _nearest_on_hull(points, corners)
    for triangle in triangles:
        solver = points.new_tensor(np.linalg.inv(_mixing_matrix(corners[triangle])))
        shares = solver[:, :2] @ points + solver[:, 2:]
        inside = (shares.amin(dim=1, keepdim=True) + 1e-6).sign().relu()
        fractions *= 1 - inside
        for corner, material in enumerate(triangle):
            fractions[:, material].addcmul_(shares[:, corner].relu(), inside[:, 0])
    return (fractions / fractions.sum(dim=1, keepdim=True)).unflatten(2, pair.shape[2:])


def spans_plane(pair_hu: NDArray[np.float64]) -> bool:
    """Whether three of the materials (materials, 2) are not on one line."""
    return bool(_triangles_best_last(pair_hu))


def _mixing_matrix(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix that takes three fractions to (low, high, 1)."""
    return np.vstack([corners.T, np.ones(3)])


def _triangles_best_last(corners: NDArray[np.float64]) -> list[list[int]]:
    centre = int(np.abs(corners.mean(axis=1)).argmin())
    angles = np.arctan2(*(corners - corners[centre]).T)
    around = [index for index in angles.argsort().tolist() if index != centre]
    neighbours = zip(around, around[1:] + around[:1], strict=True)
    fan = [{centre, a, b} for a, b in neighbours if (angles[b] - angles[a]) % (2 * np.pi) < np.pi]

    def merit(triangle: list[int]) -> tuple[bool, float]:
        sides = corners[triangle] - corners[np.roll(triangle, 1)]
        return set(triangle) in fan, -float(np.linalg.norm(sides, axis=1).sum())

    triangles = [list(triangle) for triangle in combinations(range(len(corners)), 3)]
    solvable = [t for t in triangles if np.linalg.matrix_rank(_mixing_matrix(corners[t])) == 3]
    return sorted(solvable, key=merit)


def _nearest_on_hull(points: Tensor, corners: NDArray[np.float64]) -> Tensor:
    """Fractions (batch, materials, pixels) of the hull's nearest point to (batch, 2, pixels)."""
    fractions = points.new_zeros(len(points), len(corners), points.shape[2])
    nearest = torch.full_like(points[:, 0], torch.inf)
    for first, second in ConvexHull(corners).simplices:
        edge = points.new_tensor(corners[second] - corners[first])
        offset = points - points.new_tensor(corners[first])[:, None]
        along = (edge @ offset / (edge @ edge)).clamp(0, 1)
        distance = (offset - edge[:, None] * along[:, None]).square().sum(dim=1)
        closer = (distance < nearest).to(points.dtype)
        nearest = torch.minimum(nearest, distance)
        fractions *= 1 - closer[:, None]
        fractions[:, first].addcmul_(closer, 1 - along)
        fractions[:, second].addcmul_(closer, along)
    return fractions
