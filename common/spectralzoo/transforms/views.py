"""Cut what a classifier sees out of a scan: a box around a lesion, or the whole volume.

A view is (channels, slices, rows, columns), with slices towards the head. Channels are made from
whole slices before anything is cut away.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.scan import Scan

Channels = Callable[[Tensor], Tensor]
"""From HU (slices, 1, rows, columns) to (slices, channels, rows, columns)."""


def lesion_view(
    scan: Scan,
    slices: Iterable[Voxels],
    channels: Channels,
    centre_mm: NDArray[np.float64],
    size: Sequence[int],
    voxel_mm: Sequence[float],
) -> tuple[Tensor, Tensor]:
    """A box along the patient's axes, and which of its voxels lie inside the scan.

    Its size in millimetres is fixed, so a crop that holds it gives the same view as the whole
    scan. Beyond the scan, the nearest voxel is repeated.

    Args:
        slices: The scan's slices in HU, of which only those up to the box are read.
        centre_mm: In DICOM patient coordinates.
    """
    to_index, shape = np.linalg.inv(scan.index_to_lps), np.array(scan.shape)
    if not _is_inside(to_index[:3] @ [*centre_mm, 1], shape):
        raise InputError(
            f"{scan.source}: the lesion at ({', '.join(f'{mm:.1f}' for mm in centre_mm)}) mm lies "
            "outside it; give DICOM patient (LPS) coordinates, or a mask of this scan."
        )
    steps = [(np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(size, voxel_mm, strict=True)]
    points = np.stack(np.meshgrid(*steps, indexing="ij")[::-1], axis=-1) + centre_mm
    indices = points @ to_index[:3, :3].T + to_index[:3, 3]
    inside, indices = _is_inside(indices, shape), indices.clip(0, shape - 1)

    low = np.floor(indices.min(axis=(0, 1, 2))).astype(int)
    high = np.ceil(indices.max(axis=(0, 1, 2))).astype(int) + 1
    block = torch.cat(
        [
            channels(torch.from_numpy(hu)[None, None])[
                ..., low[1] : high[1], low[2] : high[2]
            ].clone()
            for hu in islice(slices, low[0], high[0])
        ]
    )
    grid = torch.from_numpy(2 * (indices - low + 0.5) / (high - low) - 1).flip(-1).float()
    view = functional.grid_sample(
        block.transpose(0, 1)[None], grid[None], padding_mode="border", align_corners=False
    )
    return view[0], torch.from_numpy(inside)[None]


def whole_view(
    scan: Scan, slices: Iterable[Voxels], channels: Channels, size: Sequence[int], share: float = 1
) -> Tensor:
    """The central `share` of each slice's width, and all the slices, resized to `size`."""
    rows, columns = (
        slice(margin := round(length * (1 - share) / 2), length - margin)
        for length in scan.shape[1:]
    )
    planes = [
        functional.interpolate(
            channels(torch.from_numpy(hu)[None, None])[..., rows, columns],
            tuple(size[1:]),
            mode="bilinear",
            antialias=True,
        )
        for hu in slices
    ]
    volume = torch.cat(planes if scan.index_to_lps[2, 0] > 0 else planes[::-1]).transpose(0, 1)
    mode = "area" if len(planes) > size[0] else "trilinear"
    return functional.interpolate(volume[None], tuple(size), mode=mode)[0]


def _is_inside(indices: NDArray[np.float64], shape: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.all((indices >= -0.501) & (indices <= shape - 0.499), axis=-1)
