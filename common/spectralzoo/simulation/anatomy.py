"""One labelled axial slice, real or procedural, from which training examples are drawn."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed
from torch import Tensor
from torch.nn import functional

Image = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Anatomy:
    """Layers of shape (1, 1, rows, columns), anterior at the top, with square pixels.

    Attributes:
        hu: the slice with little noise, taken as 120 kVp.
        skeleton: 1 in bones, marrow and blurred edge included.
        fatty: 1 where tissue darker than muscle is fat, 0 where it is partial air.
        certainty: 0 where ``skeleton`` is a guess that no loss should use.
        organs: a whole number for each region of lean tissue, 0 elsewhere.
        enhanced: whether the patient was given intravenous contrast.
    """

    hu: Tensor
    skeleton: Tensor
    fatty: Tensor
    certainty: Tensor
    organs: Tensor
    pixel_mm: float
    enhanced: bool
    patient: str

    @classmethod
    def from_arrays(
        cls,
        hu: Image,
        skeleton: Mask,
        certain: Mask,
        *,
        pixel_mm: float,
        enhanced: bool,
        patient: str,
    ) -> Anatomy:
        """Complete a slice (rows, columns) and its skeleton with the layers that HU settles."""
        smooth = ndimage.gaussian_filter(hu, 0.8 / pixel_mm)
        fatty = ~grown(smooth < -250, 2.0, pixel_mm)
        organs = _lean_regions((smooth > 0) & ~skeleton & certain, pixel_mm)
        arrays = (hu, skeleton, fatty, certain, organs)
        hu_, skeleton_, fatty_, certainty, organs_ = (
            torch.from_numpy(array.astype(np.float32))[None, None] for array in arrays
        )
        return cls(hu_, skeleton_, fatty_, certainty, organs_, pixel_mm, enhanced, patient)

    def resampled(self, pixel_mm: float) -> Anatomy:
        """The same slice with other pixels, averaged where they are larger."""
        size = [round(length * self.pixel_mm / pixel_mm) for length in self.hu.shape[2:]]
        layers = functional.interpolate(
            self._smooth_layers(), size, mode="bilinear", antialias=True
        )
        organs = functional.interpolate(self.organs, size, mode="nearest-exact")
        return self._with_layers(layers, organs, pixel_mm)

    def view(
        self,
        size: int,
        pixel_mm: float,
        centre: tuple[float, float],
        angle: float = 0.0,
        stretch: tuple[float, float] = (1.0, 1.0),
    ) -> Anatomy:
        """A square cut-out around ``centre`` (row, column), with air beyond the slice.

        ``angle`` is in radians. ``stretch`` magnifies (rows, columns), and mirrors if negative.
        """
        rows, columns = self.hu.shape[2:]
        steps = (torch.arange(size) - (size - 1) / 2) * pixel_mm / self.pixel_mm
        down, across = steps[:, None] / stretch[0], steps[None, :] / stretch[1]
        row = centre[0] + math.cos(angle) * down + math.sin(angle) * across
        column = centre[1] - math.sin(angle) * down + math.cos(angle) * across
        grid = torch.stack([(2 * column + 1) / columns - 1, (2 * row + 1) / rows - 1], -1)[None]
        layers = functional.grid_sample(self._smooth_layers(), grid, align_corners=False)
        organs = functional.grid_sample(self.organs, grid, mode="nearest", align_corners=False)
        return self._with_layers(layers, organs, pixel_mm)

    def _smooth_layers(self) -> Tensor:
        """Shifted so that zero, which pads a resampling, means certain air."""
        return torch.cat([self.hu + 1000, self.skeleton, self.fatty, 1 - self.certainty], dim=1)

    def _with_layers(self, layers: Tensor, organs: Tensor, pixel_mm: float) -> Anatomy:
        above_air, skeleton, fatty, doubt = layers.split(1, dim=1)
        return replace(
            self,
            hu=above_air - 1000,
            skeleton=skeleton.clone(),
            fatty=fatty.clone(),
            certainty=1 - doubt,
            organs=organs,
            pixel_mm=pixel_mm,
        )


def grown(mask: Mask, radius_mm: float, pixel_mm: float) -> Mask:
    """Every pixel within a distance of the mask."""
    if not mask.any():
        return mask
    return np.asarray(ndimage.distance_transform_edt(~mask) <= radius_mm / pixel_mm)


def closed(mask: Mask, radius_mm: float, pixel_mm: float) -> Mask:
    """The mask with the gaps filled that a disc of this radius cannot enter."""
    return ~grown(~grown(mask, radius_mm, pixel_mm), radius_mm, pixel_mm)


def _lean_regions(lean: Mask, pixel_mm: float) -> NDArray[np.int32]:
    """Split lean tissue at its waists, so that each part follows real outlines."""
    depth_mm = ndimage.distance_transform_edt(lean) * pixel_mm
    cores, _ = ndimage.label(h_maxima(depth_mm, 1.5) & (depth_mm > 2.5), np.ones((3, 3)))
    regions = watershed(-depth_mm, cores, mask=lean)
    # The blurred edge of an organ enhances with it.
    return np.asarray(np.where(regions > 0, regions, ndimage.maximum_filter(regions, 5)))
