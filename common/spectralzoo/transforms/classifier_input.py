"""Make a classifier's ``image`` of a batch of views, (cases, channels, slices, rows, columns)."""

import math
from collections.abc import Mapping, Sequence

import torch
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional

from spectralzoo.io.errors import InputError

IMAGES = ("sect", "mdi", "both", "extent")

_WIDE_HU = 1000.0
_SOFT_TISSUE_HU, _SOFT_TISSUE_RANGE_HU = 40.0, 200.0


class ChooseChannelsd(Transform):
    """Join a batch's ``hu`` and ``fractions``, scaled to [-1, 1], into ``image``.

    Args:
        images: ``sect`` is the scan in a wide and in a soft-tissue window, so that the maps do not
            win by contrast alone; ``mdi`` is the material maps; ``both`` is both. ``extent`` is a
            control: only which voxels lie inside the scan.
        materials: The names of the channels of ``fractions``.
        without: Materials to leave out.
        lungs: Whether to add a copy of each channel that is blank outside the ``lung``.
    """

    def __init__(
        self,
        images: str,
        materials: Sequence[str],
        without: Sequence[str] = (),
        lungs: bool = False,
    ) -> None:
        if images not in IMAGES:
            raise InputError(f"--images {images} is unknown; use one of {', '.join(IMAGES)}.")
        self.images, self.lungs = images, lungs
        self.kept = [index for index, name in enumerate(materials) if name not in without]
        if images in ("mdi", "both") and (not self.kept or not set(without) <= set(materials)):
            raise InputError(
                f"--without {','.join(without)} must name some, not all, of {', '.join(materials)}."
            )

    @property
    def channels(self) -> int:
        counts = {"sect": 2, "mdi": len(self.kept), "both": 2 + len(self.kept), "extent": 1}
        return counts[self.images] * (1 + self.lungs)

    def __call__(self, data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        parts = []
        if self.images in ("sect", "both"):
            hu = data["hu"].float()
            parts.append((hu / _WIDE_HU).clamp(-1, 1))
            parts.append(((hu - _SOFT_TISSUE_HU) / _SOFT_TISSUE_RANGE_HU).clamp(-1, 1))
        if self.images in ("mdi", "both"):
            parts.append(2 * data["fractions"][:, self.kept].float() - 1)
        if self.images == "extent":
            parts.append(2 * data["inside"].float() - 1)
        image = torch.cat(parts, dim=1)
        if self.lungs:
            image = torch.cat([image, (image + 1) * data["lung"].float() - 1], dim=1)
        return {**data, "image": image}


class RandomPosed(Transform):
    """Turn, mirror, zoom and shift each case's ``image`` within its slices.

    Args:
        degrees: The largest turn either way.
        mirror: Whether to mirror, within slices and along their order.
        zoom: The largest change of scale, as a share.
        shift: The largest shift, as a share of the width.
    """

    def __init__(self, degrees: float, mirror: bool, zoom: float, shift: float) -> None:
        self.degrees, self.mirror, self.zoom, self.shift = degrees, mirror, zoom, shift

    def __call__(self, data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        image = data["image"]
        angle, zoom, across, down, side, order = 2 * torch.rand(6, len(image)) - 1
        angle, scale = math.radians(self.degrees) * angle, 1 + self.zoom * zoom
        cos, sin = scale * angle.cos(), scale * angle.sin()
        hand = side.sign() if self.mirror else 1
        rows = [hand * cos, -sin, 2 * self.shift * across, hand * sin, cos, 2 * self.shift * down]
        if self.mirror:
            image = torch.where(order.view(-1, 1, 1, 1, 1) > 0, image, image.flip(2))
        planes = image.flatten(1, 2)
        theta = torch.stack(rows, dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(theta, list(planes.shape), align_corners=False)
        moved = functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
        return {**data, "image": moved.view(image.shape)}
