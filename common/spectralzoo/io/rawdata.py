"""Finding and opening raw data, in either format, with the lesion that goes with it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from spectralzoo.io.cases import Case, Inventory, digest, fingerprint, folder_name
from spectralzoo.io.dicom.ct_pd import CtPdRawData
from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.folders import absolute, list_files
from spectralzoo.io.masks import read_mask
from spectralzoo.io.rawdata_files import RAWDATA, NiftiRawData, geometry_path
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import TABLE_SUFFIXES, read_table
from spectralzoo.io.volume_headers import read_volume_header
from spectralzoo.physics.cone_beam import box_corners
from spectralzoo.physics.shadows import Lesion

StoredRawData = NiftiRawData | CtPdRawData


@dataclass(frozen=True)
class Placement:
    """Where a DICOM-CT-PD scanner stands around the patient, which its files do not say.

    Attributes:
        axis_mm: The patient's (x, y) on the axis of rotation; by default the mask file's centre.
        scanner_axes: See `CtPdRawData`.
    """

    axis_mm: Sequence[float] | None = None
    scanner_axes: str | None = None

    def __post_init__(self) -> None:
        axis = self.axis_mm
        is_pair = isinstance(axis, list | tuple) and [type(v) in (int, float) for v in axis] == [
            1,
            1,
        ]
        if axis is not None and not is_pair:
            raise InputError(f"--axis_mm takes x and y, such as 0,-160, not '{axis}'.")


def open_lesion(path: Path, mask: Path, placement: Placement) -> tuple[StoredRawData, Lesion]:
    """Raw data, and a lesion that lies in its scanned range."""
    lesion = read_mask(mask)
    return open_rawdata(path, lesion, mask, placement), lesion


def open_rawdata(
    path: Path, lesion: Lesion, mask: Path | None, placement: Placement
) -> StoredRawData:
    """Raw data that holds `lesion`, which was read from `mask` if it has a file."""
    path = _file_within(path)
    rawdata: StoredRawData
    if path.is_dir():
        rawdata = CtPdRawData(
            path, placement.axis_mm or _centre(mask, path), placement.scanner_axes
        )
    elif path.name.lower().endswith((".nii", ".nii.gz")):
        rawdata = NiftiRawData(path)
    else:
        found = "is not raw data" if path.exists() else "does not exist"
        raise InputError(f"{path}: {found}; give a rawdata.nii, or a folder of DICOM-CT-PD files.")

    geometry = rawdata.geometry
    x, y, z = geometry.in_scanner(lesion.centre)
    low, high = geometry.centres[:, 1].min(), geometry.centres[:, 1].max()
    is_inside = low <= z <= high and np.hypot(x, y) <= geometry.field_of_view_mm / 2
    if not (is_inside and lesion.views(geometry)):
        raise InputError(
            f"{mask or path}: the lesion (z = {z:.0f} mm, {np.hypot(x, y):.0f} mm from the axis) "
            f"is outside the scanned range of {path} (z from {low:.0f} to {high:.0f} mm, within "
            f"{geometry.field_of_view_mm / 2:.0f} mm); give a mask drawn on this scan's own CT."
        )
    return rawdata


def rawdata_fingerprint(path: Path) -> str:
    """A hash that changes when any file of the raw data does."""
    path = _file_within(path)
    return fingerprint(list_files(path, None)[0] if path.is_dir() else [path, geometry_path(path)])


def find_lesions(path: Path, mask: Path | None, placement: Placement) -> Inventory:
    """One case for raw data and its `mask`, or one for each row of a table of the two."""
    path = absolute(path)
    if _is_table(path):
        _refuse_shared_mask(mask, path)
        rows = read_table(path, required=("rawdata", "mask")).rows
        entries = [(row.path("rawdata"), row.path("mask"), row.get("id") or None) for row in rows]
    elif mask is None:
        raise InputError("--mask is missing; add --mask PATH to the command.")
    else:
        entries = [(path, absolute(mask), None)]

    cases = []
    for source, mask, row_id in entries:
        identity = digest(os.path.realpath(_file_within(source)), os.path.realpath(mask))
        name = folder_name([source.parent.name if source.name == RAWDATA else source.stem])
        cases.append(
            Case(
                name=f"{name}-{identity[:8]}" if _is_table(path) else name,
                id=row_id,
                source=source,
                identity=identity,
                fingerprint=digest(rawdata_fingerprint(source), fingerprint([mask])),
                opener=partial(open_lesion, source, mask, placement),
            )
        )
    return Inventory(cases, {}, is_cohort=_is_table(path))


def find_scans(
    path: Path, mask: Path | None, series: str | None, exclude: Path | None
) -> Inventory:
    """The CT scans under `path`, each with `mask`, or with the one in its row of a table."""
    path = absolute(path)
    if _is_table(path) and "mask" in read_table(path, required=("image",)).columns:
        _refuse_shared_mask(mask, path)
        return Inventory(list(_rows_with_masks(path, series)), {}, is_cohort=True)
    found = find_cases(path, series=series, exclude=exclude)
    if len(found.cases) > 1:
        _refuse_shared_mask(mask, path)
    return Inventory([_with_mask(c, mask) for c in found.cases], found.skipped, found.is_cohort)


def _rows_with_masks(path: Path, series: str | None) -> Iterator[Case[tuple[Scan, Path | None]]]:
    for row in read_table(path, required=("image", "mask")).rows:
        mask = row.path("mask") if row["mask"] else None
        for scan in _scans_or_failure(row.path("image"), row.get("series") or series):
            case = _with_mask(scan, mask)
            yield replace(case, name=f"{case.name}-{case.identity[:8]}", id=row.get("id") or None)


def _scans_or_failure(image: Path, series: str | None) -> list[Case[Scan]]:
    try:
        return find_cases(image, series=series).cases
    except InputError:  # Opening it fails in the same way, and costs only this case.
        opener, name = partial(open_scan, image, series=series), folder_name([image.stem])
        return [
            Case(name=name, source=image, identity=digest(image), fingerprint="", opener=opener)
        ]


def _with_mask(scan: Case[Scan], mask: Path | None) -> Case[tuple[Scan, Path | None]]:
    return Case(
        name=scan.name,
        id=scan.id,
        source=scan.source,
        identity=digest(scan.identity, mask and os.path.realpath(mask)),
        fingerprint=digest(scan.fingerprint, fingerprint([mask] if mask else [])),
        opener=lambda: (scan.open(), mask),
    )


def _centre(mask: Path | None, rawdata: Path) -> list[float]:
    """The (x, y) of the centre of the image on which the mask was drawn."""
    if mask is None:
        raise InputError(f"{rawdata}: with no mask, its axis is unknown; add --axis_mm X,Y.")
    grid = read_volume_header(mask).grid
    return box_corners(grid.shape, grid.index_to_lps).mean(axis=0)[:2].tolist()


def _refuse_shared_mask(mask: Path | None, cohort: Path) -> None:
    if mask is not None:
        raise InputError(f"{cohort}: --mask fits one scan only; give a table with a mask column.")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def _file_within(path: Path) -> Path:
    """A case of `simulate` stands for the raw data in it."""
    return path / RAWDATA if (path / RAWDATA).is_file() else path
