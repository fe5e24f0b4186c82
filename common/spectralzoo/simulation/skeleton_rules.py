"""First, partial labels of the skeleton in a real slice: only what simple rules are sure of."""

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from spectralzoo.simulation.anatomy import Image, Mask, closed, grown

# Unenhanced soft tissue stays below the first, and every bone has cortex above the second.
MARROW_HU = 105
CORTEX_HU = 230


def label_skeleton(hu: Image, pixel_mm: float, *, enhanced: bool) -> tuple[Mask, Mask]:
    """The skeleton of an axial slice (rows, columns), anterior up, and where that is certain."""
    smooth = ndimage.gaussian_filter(hu, 0.6 / pixel_mm)
    body = _largest_part(~closed(smooth < -300, 6, pixel_mm))
    lean = body & ~closed(smooth < -20, 2.5, pixel_mm)
    if not lean.any():
        return np.zeros_like(lean), np.zeros_like(lean)
    trunk = convex_hull_image(lean)
    depth_mm = ndimage.distance_transform_edt(np.pad(trunk, 1))[1:-1, 1:-1] * pixel_mm
    trunk_rows = np.flatnonzero(trunk.any(axis=1))
    # 0 at the front of the trunk and 1 at its back.
    backness = (np.indices(hu.shape)[0] - trunk_rows[0]) / max(np.ptp(trunk_rows), 1)
    is_chest = np.sum(trunk & (backness > 0.5) & (smooth < -500)) * pixel_mm**2 > 1500
    from_midline_mm = np.abs(np.arange(hu.shape[1]) - np.nonzero(trunk)[1].mean()) * pixel_mm
    spine = _spine_distance(smooth, pixel_mm, trunk & (backness > 0.62) & (from_midline_mm < 40))
    # Costal cartilage is as bright as a faintly enhanced organ, but takes up no contrast.
    cartilage = body & (backness < 0.5) & (depth_mm < (30 if is_chest or not enhanced else 14))
    if enhanced:
        # The sternum and the collar bones can lie deep beneath the breasts and shoulders.
        viscera = (backness < 0.42) & (depth_mm > (55 if is_chest else 28))
        wall = (backness > 0.62) | (is_chest & (depth_mm < 20))
        skeleton, certain = _enhanced(smooth, pixel_mm, spine, viscera, wall)
        return skeleton, skeleton | (certain & ~(cartilage & (smooth > 45)))
    bowel = (backness < 0.65) & (depth_mm > 15) & ~is_chest
    skeleton, certain = _unenhanced(smooth, pixel_mm, spine, bowel)
    cartilage = _cartilage(smooth, pixel_mm, cartilage)
    return skeleton | cartilage, certain | cartilage


def _cartilage(smooth: Image, pixel_mm: float, search: Mask) -> Mask:
    """Small parts of an unenhanced slice that are denser than any organ, yet have no cortex."""
    parts, count = ndimage.label(ndimage.gaussian_filter(smooth, 1.2 / pixel_mm) > 80)
    index = np.arange(1, count + 1)
    area_mm2 = ndimage.sum_labels(parts > 0, parts, index) * pixel_mm**2
    fits = (area_mm2 > 30) & (area_mm2 < 800) & (ndimage.mean(smooth, parts, index) < 170)
    return grown(
        np.isin(parts, index[fits & (ndimage.mean(search, parts, index) > 0.8)]), 1.5, pixel_mm
    )


def _spine_distance(smooth: Image, pixel_mm: float, search: Mask) -> Image:
    """Distance from the vertebral body's middle, 1 at the edge of a large one.

    Through a disc or an end plate the body has no cortex, so it is found from the spinal canal:
    a dark circle with bone on both sides and something denser than muscle in front.
    """

    def at(image: Image, back_mm: float, left_mm: float) -> Image:
        return ndimage.shift(image, (-back_mm / pixel_mm, -left_mm / pixel_mm), order=0)

    dense = ndimage.gaussian_filter(smooth.clip(40, 300), 3 / pixel_mm)
    unlike_cord = ndimage.gaussian_filter(np.abs(smooth - 30).clip(0, 200), 3 / pixel_mm)
    arch = np.minimum(at(dense, 9, 10), at(dense, 9, -10))
    score = arch + at(dense, -17, 0).clip(0, 130) - 2 * unlike_cord
    row, column = np.unravel_index(np.where(search, score, -np.inf).argmax(), score.shape)
    rows, columns = np.indices(score.shape)
    return np.hypot(((rows - row) * pixel_mm + 23) / 23, (columns - column) * pixel_mm / 28)


def _unenhanced(smooth: Image, pixel_mm: float, spine: Image, bowel: Mask) -> tuple[Mask, Mask]:
    """Everything bright is bone, unless it could be oral contrast."""
    local_mean = ndimage.gaussian_filter(smooth, 1.5 / pixel_mm)
    bright = ((smooth > MARROW_HU) & (local_mean > MARROW_HU - 15)) | (smooth > 160)
    bone = ndimage.binary_propagation(smooth > CORTEX_HU, mask=bright)
    parts, count = ndimage.label(bone)
    index = np.arange(1, count + 1)
    # The pelvis and the spine reach in among the bowel, but are large and have dense cortex.
    massive = (ndimage.sum_labels(bone, parts, index) * pixel_mm**2 > 500) & (
        ndimage.maximum(smooth, parts, index) > 600
    )
    bone &= ~np.isin(parts, index[(ndimage.mean(bowel, parts, index) > 0.5) & ~massive])

    bone |= (spine < 1) & (local_mean > 72)  # Discs count as skeleton.

    shell = closed(bone, 2.5, pixel_mm)
    holes, count = ndimage.label(ndimage.binary_fill_holes(shell) & ~shell)
    index = np.arange(1, count + 1)
    # The spinal canal is a hole too, but darker than marrow and never small.
    is_marrow = (ndimage.mean(smooth, holes, index) > 60) | (
        ndimage.sum_labels(holes > 0, holes, index) * pixel_mm**2 < 60
    )
    skeleton = grown(shell | np.isin(holes, index[is_marrow]), 1.5, pixel_mm)
    maybe_marrow = closed(bone, 10, pixel_mm) & (local_mean > 65)
    doubtful = grown(bright, 2, pixel_mm) | maybe_marrow
    return skeleton, skeleton | ~doubtful


def _enhanced(
    smooth: Image, pixel_mm: float, spine: Image, viscera: Mask, wall: Mask
) -> tuple[Mask, Mask]:
    """Bone is dense cortex in the back or the chest wall; what is far from cortex is not."""
    ridge = ndimage.white_tophat(np.maximum(smooth, 40), size=2 * round(4 / pixel_mm) + 1)
    cortex = (ridge > 110) & (smooth > CORTEX_HU)
    viscera = viscera & ~grown((ridge > 250) & (smooth > 600), 6, pixel_mm)
    maybe_bone = grown(closed(cortex & ~viscera, 20, pixel_mm), 5, pixel_mm) & ~viscera
    skeleton = (ridge > 170) & (smooth > 380) & wall
    skeleton |= (spine < 0.33) & (smooth > 50)
    return skeleton, skeleton | ~(maybe_bone | (spine < 1.1))


def _largest_part(mask: Mask) -> Mask:
    parts, _ = ndimage.label(mask)
    return np.asarray(mask & (parts == np.bincount(parts[mask], minlength=1).argmax()))
