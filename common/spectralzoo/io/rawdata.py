"""Finding and opening raw data, in either format, with the lesion that goes with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from spectralzoo.io.cases import Case, Inventory, digest, fingerprint, folder_name, listed_cases
from spectralzoo.io.dicom.ct_pd import CtPdRawData
from spectralzoo.io.discovery import find_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.folders import absolute, list_files
from spectralzoo.io.masks import read_mask
from spectralzoo.io.rawdata_files import RAWDATA, NiftiRawData, geometry_path
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import Row, is_table, read_table
from spectralzoo.io.volume_headers import read_volume_header
from spectralzoo.physics.cone_beam import box_corners
from spectralzoo.physics.shadows import Lesion

StoredRawData = NiftiRawData | CtPdRawData

# As a share of the scanner's field of view: 200 of 500 mm, which a head's CT still spans.
_NARROWEST_CT = 0.4


@dataclass(frozen=True)
class Placement:
    """Where a DICOM-CT-PD scanner stands around the patient, which its files do not say.

    Attributes:
        axis_mm: The patient's (x, y) on the axis of rotation; by default the centre of a
            mask that is not cropped.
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
        rawdata = _open_ct_pd(path, mask, placement)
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

    def lesion(source: Path, mask: Path) -> Case[tuple[StoredRawData, Lesion]]:
        return Case(
            name=folder_name([source.parent.name if source.name == RAWDATA else source.stem]),
            source=source,
            identity=digest(os.path.realpath(_file_within(source)), os.path.realpath(mask)),
            fingerprint=digest(rawdata_fingerprint(source), fingerprint([mask])),
            opener=partial(open_lesion, source, mask, placement),
        )

    def lesion_of(row: Row) -> list[Case]:
        return [_hashed(lesion(row.path("rawdata"), row.path("mask")))]

    if is_table(path):
        _refuse_shared_mask(mask, path)
        table = read_table(path, required=("rawdata", "mask"))
        return Inventory(listed_cases(table, "rawdata", lesion_of), {}, is_cohort=True)
    if mask is None:
        raise InputError("--mask is missing; add --mask PATH to the command.")
    return Inventory([lesion(path, absolute(mask))], {}, is_cohort=False)


def find_scans(
    path: Path, mask: Path | None, series: str | None, exclude: Path | None
) -> Inventory:
    """The CT scans under `path`, each with `mask`, or with the one in its row of a table."""
    path = absolute(path)

    def scans_of(row: Row) -> list[Case]:
        own_mask = row.path("mask") if row.stated("mask") else None
        own = find_cases(row.path("image"), series=row.stated("series") or series, exclude=exclude)
        return [_hashed(_with_mask(scan, own_mask)) for scan in own.cases]

    if is_table(path) and "mask" in (table := read_table(path, required=("image",))).columns:
        _refuse_shared_mask(mask, path)
        return Inventory(listed_cases(table, "image", scans_of), {}, is_cohort=True)
    found = find_cases(path, series=series, exclude=exclude)
    if len(found.cases) > 1:
        _refuse_shared_mask(mask, path)
    return Inventory([_with_mask(c, mask) for c in found.cases], found.skipped, found.is_cohort)


def _hashed(case: Case) -> Case:
    """Rows may list one scan with several masks, or scans of one name."""
    return replace(case, name=f"{case.name}-{case.identity[:8]}")


def _with_mask(scan: Case[Scan], mask: Path | None) -> Case[tuple[Scan, Path | None]]:
    return Case(
        name=scan.name,
        id=scan.id,
        source=scan.source,
        identity=digest(scan.identity, mask and os.path.realpath(mask)),
        fingerprint=digest(scan.fingerprint, fingerprint([mask] if mask else [])),
        opener=lambda: (scan.open(), mask),
    )


def _open_ct_pd(folder: Path, mask: Path | None, placement: Placement) -> CtPdRawData:
    """Unless it is given, the axis is the centre of the CT on whose grid the mask lies."""
    if placement.axis_mm is not None:
        return CtPdRawData(folder, placement.axis_mm, placement.scanner_axes)
    if mask is None:
        raise InputError(f"{folder}: with no mask, its axis is unknown; add --axis_mm X,Y.")
    grid = read_volume_header(mask).grid
    corners = box_corners(grid.shape, grid.index_to_lps)[:, :2]
    rawdata = CtPdRawData(folder, corners.mean(axis=0).tolist(), placement.scanner_axes)
    width = np.ptp(corners, axis=0).min()
    if width < _NARROWEST_CT * rawdata.geometry.field_of_view_mm:
        raise InputError(
            f"{mask}: is {width:.0f} mm wide, too narrow to be a whole CT, so the axis of "
            f"{folder} is unknown; add --axis_mm X,Y, the centre of the uncropped CT."
        )
    return rawdata


def _refuse_shared_mask(mask: Path | None, cohort: Path) -> None:
    if mask is not None:
        raise InputError(f"{cohort}: --mask fits one scan only; give a table with a mask column.")


def _file_within(path: Path) -> Path:
    """A case of `simulate` stands for the raw data in it."""
    return path / RAWDATA if (path / RAWDATA).is_file() else path
