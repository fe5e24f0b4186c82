"""Find the patient in an axial CT slice."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

TISSUE_HU = -500.0
"""Halfway from air to tissue, which puts the outline on the skin."""

_CELL_MM = 2.5
_SOLID_HU = -300.0
_SMALLEST_LIMB = 0.02  # of the trunk's area: about a wrist
_SQUARE = np.ones((3, 3), dtype=bool)


def body_mask(hu: NDArray[np.floating], pixel_mm: tuple[float, float]) -> NDArray[np.bool_]:
    """The pixels inside the skin, with the lungs and bowel gas, and without table or blankets.

    The body is what is solid over at least 7.5 mm, and all that it encloses. A lung that the field
    of view cuts open is not enclosed, and is left out.

    Args:
        hu: One axial slice, shape (rows, columns).
        pixel_mm: The spacing of rows and of columns.
    """
    cell = [max(1, round(_CELL_MM / spacing)) for spacing in pixel_mm]
    coarse = _block_mean(hu, cell)
    # The table is a thin shell: it has to go before holes are filled, or it would become solid.
    solid = _trunk_and_limbs(ndimage.binary_opening(coarse > _SOLID_HU, _SQUARE))
    rim = ndimage.binary_dilation(solid, _SQUARE)
    body = _fill_holes(solid | (rim & (coarse > TISSUE_HU)))
    interior = ndimage.binary_erosion(body, _SQUARE, border_value=1)

    def refine(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return mask.repeat(cell[1], axis=1).repeat(cell[0], axis=0)[: hu.shape[0], : hu.shape[1]]

    return refine(interior) | (refine(rim | body) & (hu > TISSUE_HU))


def _block_mean(image: NDArray[np.floating], cell: list[int]) -> NDArray[np.floating]:
    padding = [(0, -size % step) for size, step in zip(image.shape, cell, strict=True)]
    padded = np.pad(image, padding, mode="edge")
    rows = np.add.reduce([padded[start :: cell[0]] for start in range(cell[0])])
    blocks = np.add.reduce([rows[:, start :: cell[1]] for start in range(cell[1])])
    return blocks / (cell[0] * cell[1])


def _trunk_and_limbs(solid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest part and the sizeable parts beside it; one wholly under it is the table's."""
    labels, count = ndimage.label(solid)
    if count < 2:
        return solid
    areas = np.bincount(labels[solid])
    trunk_rows = (labels == areas.argmax()).any(axis=1)
    is_beside = np.bincount(labels[trunk_rows].ravel(), minlength=count + 1) > 0
    return (is_beside & (areas > _SMALLEST_LIMB * areas.max()))[labels]


def _fill_holes(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """As `ndimage.binary_fill_holes`, in one labelling instead of a dilation per pixel of depth."""
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1] != labels[0, 0]
