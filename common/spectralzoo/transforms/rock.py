"""Transforms of a core's slabs: ``image`` (slices, bins, rows, columns), and then ``pred``."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform

from spectralzoo.analysis.sample import convex_outline
from spectralzoo.physics.minerals import GreyScale


class RescaleBinsd(MapTransform):
    """Bring a calibrated scanner's grey values to those that the method expects.

    A voxel that is 0 in every bin is the padding around a reconstruction, and becomes air.
    """

    def __init__(self, scale: GreyScale | None, keys: str = "image") -> None:
        super().__init__(keys)
        self.scale = scale

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        slab = dict(data)
        if self.scale is not None:
            for key in self.key_iterator(slab):
                gain, offset, void = (
                    slab[key].new_tensor(row)[:, None, None]
                    for row in (self.scale.gain, self.scale.offset, self.scale.void)
                )
                is_padding = (slab[key] == 0).all(dim=-3, keepdim=True)
                slab[key] = torch.where(is_padding, void, slab[key] * gain + offset)
        return slab


class OutlineSampled(MapTransform):
    """Add ``sample`` (slices, rows, columns), outside which ``pred``'s first map, the void, is 1.

    The sample is the solid's convex outline if the slab's ``has_air`` is true, and otherwise every
    pixel of a slice that holds any solid.
    """

    def __init__(self, keys: str = "pred") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        slab = dict(data)
        for key in self.key_iterator(slab):
            fractions = slab[key]
            solids = (fractions[:, 0] < 0.5).numpy(force=True)
            if slab.get("has_air", True):
                sample = np.stack([convex_outline(solid) for solid in solids])
            else:
                sample = np.stack([np.full(solid.shape, solid.any()) for solid in solids])
            inside = torch.from_numpy(sample).to(fractions.device)
            slab[key] = fractions * inside[:, None]
            slab[key][:, 0] += ~inside
            slab["sample"] = inside
        return slab
