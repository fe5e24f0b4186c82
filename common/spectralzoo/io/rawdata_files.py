"""Raw data as NIfTI, (channel, row, view), with its geometry in a JSON file of the same name."""

import gzip
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Protocol

import nibabel
import numpy as np
from isal import igzip
from numpy.typing import DTypeLike, NDArray

from spectralzoo.io.errors import InputError, reading, truncated
from spectralzoo.io.volume_headers import PRODUCER, read_volume_header
from spectralzoo.physics.helix import Detector, Helix, Indices
from spectralzoo.physics.lesion_windows import WholeViews
from spectralzoo.physics.projection import Floats

RAWDATA = "rawdata.nii"

_OPTIONAL = {"channel_offset", "rotation"}
_NIFTI1_LONGEST = 32767


class NiftiRawData(WholeViews):
    """An uncompressed NIfTI file, whose views are read one by one.

    Attributes:
        is_simulated: Whether the geometry's file says that the data comes from an image.
    """

    notes: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        self._header = header = read_volume_header(path)
        if header.compression:
            raise InputError(f"{path}: raw data must be uncompressed; unpack it to a .nii file.")
        helix, self.is_simulated = _read_geometry(path)
        stated = (helix.views, helix.rows, helix.channels)
        if header.grid.shape != stated:
            raise InputError(
                f"{path}: holds {header.grid.shape[::-1]} channels, rows and views, but its "
                f"geometry states {stated[::-1]}; put its own JSON file beside it."
            )
        spare = path.stat().st_size - header.skip - math.prod(stated) * header.dtype.itemsize
        if spare < 0:
            raise truncated(path)
        if spare or header.dtype.kind not in "fiu":
            raise InputError(f"{path}: its header does not fit its data; copy or export it again.")
        self.geometry = helix.geometry()

    def read(self, views: Indices) -> Floats:
        """Whole views, (views, rows, channels)."""
        header = self._header
        stored = np.empty((len(views), *header.grid.shape[1:]), header.dtype)
        with reading(header.data_path, "raw data"), header.data_path.open("rb") as file:
            for view, plane in zip(views, stored, strict=True):
                file.seek(header.skip + int(view) * plane.nbytes)
                if file.readinto(plane.view(np.uint8).data) < plane.nbytes:
                    raise truncated(header.data_path)
        return line_integrals(stored, header.slope, header.intercept, header.data_path)


def line_integrals(stored: NDArray[Any], slope: float, intercept: float, path: Path) -> Floats:
    """The values that `path` stores, rescaled, and refused unless all are finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float32, copy=False)
        if (slope, intercept) != (1, 0):
            values = values * np.float32(slope) + np.float32(intercept)
    if not np.isfinite(values).all():
        raise InputError(f"{path}: holds NaN or infinite line integrals; replace them.")
    return values


def geometry_path(rawdata: Path) -> Path:
    """The JSON file that belongs to a file of raw data."""
    return rawdata.with_suffix(".json")


def write_geometry(rawdata: Path, helix: Helix, simulation: Mapping[str, Any]) -> None:
    """Write the helix beside `rawdata`, with how it was simulated."""
    text = json.dumps({**asdict(helix), "simulation": dict(simulation)}, indent=2)
    geometry_path(rawdata).write_text(text + "\n", encoding="utf-8")


def _read_geometry(rawdata: Path) -> tuple[Helix, bool]:
    path = geometry_path(rawdata)
    if not path.is_file():
        raise InputError(f"{rawdata}: its geometry is missing; put {path.name} beside it.")
    with reading(path, "a scanner's geometry"):
        stated = dict(json.loads(path.read_bytes()))
    names = [field.name for field in fields(Helix)]
    if missing := [name for name in names if name not in stated.keys() | _OPTIONAL]:
        raise InputError(f"{path}: the geometry lacks {', '.join(missing)}; add what is missing.")
    if unknown := stated.keys() - {*names, "simulation"}:  # Perhaps an optional one, misspelt.
        raise InputError(f"{path}: {min(unknown)!r} is no key of a geometry; mend or delete it.")
    try:
        helix = Helix(**{name: stated[name] for name in names if name in stated})
    except ValueError as error:
        raise InputError(f"{path}: {error}; correct the geometry.") from None
    return helix, "simulation" in stated


class ViewWriter(Protocol):
    def __call__(self, views: NDArray[Any], /) -> object:
        """Append (views, rows, channels)."""


@contextmanager
def write_views(
    path: Path, detector: Detector, views: range, dtype: DTypeLike, description: str
) -> Iterator[ViewWriter]:
    """Stream views to a `.nii` or `.nii.gz` file, whose third coordinate is the view's number."""
    is_compressed = path.suffix == ".gz"
    # More viewers open version 1, but a whole scan can be too long for it.
    fits = is_compressed and len(views) <= _NIFTI1_LONGEST
    header = (nibabel.Nifti1Header if fits else nibabel.Nifti2Header)()
    header.set_data_shape((detector.channels, detector.rows, len(views)))
    header.set_data_dtype(dtype)
    affine = np.diag([detector.channel_mm, detector.row_mm, 1, 1])
    affine[2, 3] = views.start
    header.set_sform(affine, code="aligned")
    header.set_qform(affine, code="aligned")
    header["descrip"] = f"{PRODUCER}: {description} (channel, row, view)".encode()
    header.set_data_offset(header.single_vox_offset)

    file: Any
    if not is_compressed:
        file = path.open("wb")
    elif np.dtype(dtype).kind == "f":  # Noise does not deflate, and trying would triple the time.
        file = gzip.GzipFile(path, "wb", compresslevel=0, mtime=0)
    else:
        file = igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0)
    with file:
        file.write(bytes(header.binaryblock).ljust(header.single_vox_offset, b"\0"))
        yield lambda block: file.write(np.ascontiguousarray(block, dtype).data.cast("B"))
