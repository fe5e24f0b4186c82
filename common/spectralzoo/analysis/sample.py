"""Where the sample lies in a slice: within the convex outline of its solid."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

Mask = NDArray[np.bool_]

SMALLEST_GRAIN_PX = 12
"""Smaller specks, of noise or dust, do not widen the outline."""


def convex_outline(solid: Mask) -> Mask:
    """The pixels whose centres lie within the convex hull of the solid ones, (rows, columns)."""
    solid = _without_specks(solid)
    rows = np.flatnonzero(solid.any(axis=1))
    if len(rows) < 2:
        return solid
    columns = np.arange(solid.shape[1])
    first = _lower_hull(rows, solid[rows].argmax(axis=1))
    last = columns[-1] - _lower_hull(rows, solid[rows, ::-1].argmax(axis=1))
    outline = np.zeros_like(solid)
    outline[rows[0] : rows[-1] + 1] = (columns >= first[:, None]) & (columns <= last[:, None])
    return outline


def has_air_around(solids: Mask) -> bool:
    """Whether some slices (slices, rows, columns) show a sample's edge, and not a crop inside it.

    In a crop the solid reaches all four sides, and only a pore can cut off a corner.
    """
    outline = convex_outline(solids.mean(axis=0) >= 0.25)
    sides = outline[0], outline[-1], outline[:, 0], outline[:, -1]
    corners = outline[[0, 0, -1, -1], [0, -1, 0, -1]]
    return not (all(side.any() for side in sides) and corners.any() and outline.mean() > 0.85)


def _without_specks(solid: Mask) -> Mask:
    pieces, _ = ndimage.label(solid, structure=np.ones((3, 3)))
    is_grain = np.bincount(pieces.ravel()) >= SMALLEST_GRAIN_PX
    is_grain[0] = False
    return is_grain[pieces]


def _lower_hull(rows: NDArray[np.intp], depths: NDArray[np.intp]) -> NDArray[np.float64]:
    """The greatest convex function below these depths, at each row from the first to the last."""
    # A point so high that no depth is a corner of the upper side.
    above = [rows.mean(), (depths.max() + 1) * 2 * (rows[-1] - rows[0] + 1)]
    hull = ConvexHull(np.vstack([np.column_stack([rows, depths]), above]))
    corners = np.sort(hull.vertices)[:-1]
    return np.interp(np.arange(rows[0], rows[-1] + 1), rows[corners], depths[corners]) - 1e-6
