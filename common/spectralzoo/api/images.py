"""The three forms of an image in Python: a path, a `MetaTensor`, and an array with its spacing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import SpaceKeys, convert_to_numpy
from numpy.typing import NDArray

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import RAS_TO_LPS, Grid
from spectralzoo.io.scan import Scan
from spectralzoo.io.volumes import checked_scan

Image = str | Path | MetaTensor | torch.Tensor | NDArray[Any]
Spacing = Sequence[float] | None


def as_scan(image: Image, name: str, spacing_mm: Spacing, series: object = None) -> Scan:
    """A checked scan of any form of image. Messages call one that is in memory `name`."""
    if isinstance(image, str | Path):
        _refuse_spacing(name, spacing_mm)
        return open_scan(Path(image), series=None if series is None else str(series))
    voxels, grid = on_grid(image, name, spacing_mm)
    return checked_scan(Path(name), grid, lambda: (plane.astype(np.float32) for plane in voxels))


def on_grid(image: Any, name: str, spacing_mm: Spacing) -> tuple[NDArray[Any], Grid]:
    """The voxels of an image in memory, in the order of their `Grid`."""
    voxels = np.asarray(convert_to_numpy(image))
    if isinstance(image, MetaTensor):
        _refuse_spacing(name, spacing_mm)
        if voxels.ndim < 3 or voxels.shape[:-3] not in ((), (1,)):
            raise InputError(f"{name}: has shape {voxels.shape}; give a volume as (1, x, y, z).")
        affine = image.affine.numpy(force=True)
        if np.array_equal(affine, np.eye(4)) and "original_affine" not in image.meta:
            raise InputError(f"{name}: has no geometry; set its affine, or give an array.")
        *_, x, y, z = np.shape(voxels)
        grid = Grid.from_fastest_first((x, y, z), _to_lps(image) @ affine)
        return voxels.reshape(x, y, z).T, grid
    if voxels.ndim != 3:
        raise InputError(f"{name}: has shape {voxels.shape}; give (slices, rows, columns).")
    if spacing_mm is None or np.shape(spacing_mm) != (3,) or not min(spacing_mm) > 0:
        raise InputError(
            f"{name}: an array needs its steps between slices, rows and columns, "
            "such as spacing_mm=(2.5, 0.7, 0.7)."
        )
    return voxels, Grid.from_fastest_first(voxels.T.shape, np.diag([*spacing_mm[::-1], 1.0]))


def like(image: Image, voxels: NDArray[Any], grid: Grid) -> Any:
    """Voxels on an image's grid, in that image's form. For a path, that is a `MetaTensor`."""
    if isinstance(image, str | Path):
        return MetaTensor(torch.from_numpy(voxels.T[None]), torch.from_numpy(grid.nifti_affine))
    if not isinstance(image, MetaTensor):
        return voxels
    values = torch.from_numpy(voxels.T).view(image.shape)
    operations = [*image.applied_operations]
    return MetaTensor(values, meta=dict(image.meta), applied_operations=operations)


def _to_lps(image: MetaTensor) -> NDArray[np.float64]:
    return np.eye(4) if image.meta.get("space") == SpaceKeys.LPS else RAS_TO_LPS


def _refuse_spacing(name: str, spacing_mm: Spacing) -> None:
    if spacing_mm is not None:
        raise InputError(f"{name}: has a geometry of its own; leave spacing_mm out.")
