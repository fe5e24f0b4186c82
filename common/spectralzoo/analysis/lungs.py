"""Find the lungs in an axial CT slice."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.analysis.body import body_mask

_AERATED_HU = -320.0
_CLOSING_MM = 6.0


def lung_mask(hu: NDArray[np.floating], pixel_mm: tuple[float, float]) -> NDArray[np.bool_]:
    """The aerated pixels inside the body, with the vessels and opacities that they enclose.

    Bowel gas passes for lung, and a wide consolidation on the pleura does not.
    """
    aerated = body_mask(hu, pixel_mm) & (hu < _AERATED_HU)
    size = [2 * round(_CLOSING_MM / 2 / step) + 1 for step in pixel_mm]
    without_specks = ndimage.grey_opening(aerated, size=3)
    return ndimage.binary_fill_holes(ndimage.grey_closing(without_specks, size=size))
