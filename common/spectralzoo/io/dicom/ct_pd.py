"""Helical projections in DICOM-CT-PD: one file for each view, with geometry in private tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.misc import is_dicom
from pydicom.tag import Tag

from spectralzoo.io.dicom.headers import reading_dicom
from spectralzoo.io.errors import InputError, truncated
from spectralzoo.io.folders import list_files
from spectralzoo.io.rawdata_files import line_integrals
from spectralzoo.physics.helix import Detector, Doubles, Geometry, Indices
from spectralzoo.physics.lesion_windows import WholeViews
from spectralzoo.physics.projection import Floats

_CHANNEL_SPACING, _ROW_SPACING, _SHAPE = 0x70291002, 0x70291006, 0x7029100B
_DISTANCE, _CENTRAL_ELEMENT = 0x70311031, 0x70311033
#: The focal centre's angle, z and radius, and the flying focal spot's shift of each.
_CENTRE = (0x70311001, 0x70311002, 0x70311003)
_SHIFT = (0x7033100B, 0x7033100C, 0x7033100D)
_SERIES, _INSTANCE, _PIXELS = 0x0020000E, 0x00200013, 0x7FE00010
#: What is read from the first file, and so must be the same in all.
_SHARED = (
    *(_CHANNEL_SPACING, _ROW_SPACING, _SHAPE, _DISTANCE, _CENTRAL_ELEMENT),
    *map(Tag, ("Rows", "Columns", "BitsStored", "Manufacturer", "PatientPosition")),
)

#: In angle, z and radius: how far a view may stray from an even helix, and a focal spot may fly.
_LARGEST_JITTER, _LARGEST_SHIFT = (0.005, 0.5, 0.5), (0.05, 20.0, 20.0)

#: Where the scanner's x, y and z point in the patient. Its y is up, and z is the patient's.
_AXES_BY_POSITION = {"FFS": "RAS", "HFS": "LAS", "FFP": "LPS", "HFP": "RPS", "": "LPS"}
_DIRECTIONS = dict(zip("LPSRAI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))


@dataclass(frozen=True)
class _View:
    path: Path
    series: bytes
    shared: int
    instance: int
    centre: list[float]
    shift: list[float]


class CtPdRawData(WholeViews):
    """A folder of projections. Every header is read, and only the pixels that are asked for.

    Args:
        axis_mm: The patient's (x, y) on the axis of rotation.
        scanner_axes: Three letters for where the scanner's x, y and z point in the patient, such
            as ``RAS``. By default they follow from ``PatientPosition``.
    """

    is_simulated = False

    def __init__(
        self, folder: Path, axis_mm: Sequence[float], scanner_axes: str | None = None
    ) -> None:
        views = _in_order(folder, _read_views(folder))
        centres = np.array([view.centre for view in views])
        shifts = np.array([view.shift for view in views])
        _check_steady(views, centres, shifts)
        self._paths = [view.path for view in views]
        with reading_dicom(views[0].path):
            first = pydicom.dcmread(views[0].path, stop_before_pixels=True)
            detector = _detector(first, views[0].path)
        axes = scanner_axes or _default_axes(first, folder)
        self.notes = (
            f"The axis is taken to pass through x = {axis_mm[0]:.1f}, y = {axis_mm[1]:.1f} mm "
            f"(--axis_mm), with --scanner_axes {axes}. Check the preview.",
        )
        self.geometry = Geometry(detector, centres, shifts, _to_scanner(axes, axis_mm))

    def read(self, views: Indices) -> Floats:
        """Whole views, (views, rows, channels)."""
        detector = self.geometry.detector
        values = np.empty((len(views), detector.rows, detector.channels), np.float32)
        for view, plane in zip(views, values, strict=True):
            with reading_dicom(path := self._paths[view]):
                file = pydicom.dcmread(path)
                rescale = float(file.RescaleSlope), float(file.RescaleIntercept)
                plane[:] = line_integrals(file.pixel_array.T, *rescale, path)
        return values


def _read_views(folder: Path) -> list[_View]:
    views = []
    for path in list_files(folder, None)[0]:
        with reading_dicom(path):
            if path.suffix.lower() in (".dcm", ".ima") or is_dicom(path):
                tags = [_SERIES, _INSTANCE, *_CENTRE, *_SHIFT, *_SHARED, _PIXELS]
                file = pydicom.dcmread(path, specific_tags=tags, defer_size=256, force=True)
                views.append(_view(file, path))
    if not views:
        raise InputError(
            f"{folder}: holds no raw data; give a rawdata.nii, or a folder of DICOM-CT-PD files."
        )
    return views


def _view(file: Dataset, path: Path) -> _View:
    pixels: Any = file.get_item(_PIXELS, keep_deferred=True)
    is_cut = pixels is None or (
        pixels.length != 0xFFFFFFFF
        and not file.file_meta.get(
            "TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian
        ).is_deflated
        and path.stat().st_size < pixels.value_tell + pixels.length
    )
    if is_cut:
        raise truncated(path)
    series: Any = file.get_item(_SERIES)
    return _View(
        path,
        series.value if series else b"",
        hash(tuple(repr(getattr(file.get_item(tag), "value", None)) for tag in _SHARED)),
        int(file.get("InstanceNumber") or 0),
        [_floats(file, tag, path)[0] for tag in _CENTRE],
        [_floats(file, tag, path)[0] if tag in file else 0.0 for tag in _SHIFT],
    )


def _floats(file: Dataset, tag: int, path: Path) -> list[float]:
    """A private value, which is bare float32 unless the file states another representation."""
    element: Any = file.get_item(tag)
    if element is not None and element.value:
        is_bare = isinstance(element.value, bytes) and element.VR in (None, "UN", "OB", "FL")
        values = np.frombuffer(element.value, "<f4") if is_bare else np.ravel(file[tag].value)
        if np.isfinite(values).all():
            return values.tolist()
    raise InputError(
        f"{path}: its geometry is missing, in tag {Tag(tag)}; give DICOM-CT-PD "
        "projections with their private tags, not images."
    )


def _in_order(folder: Path, views: list[_View]) -> list[_View]:
    if len({view.series for view in views}) > 1:
        raise InputError(f"{folder}: holds several series; give the folder of one.")
    is_numbered = len({view.instance for view in views}) == len(views)
    views.sort(key=lambda view: view.instance if is_numbered else view.centre[1])
    steps = np.diff(np.unwrap([view.centre[0] for view in views]))
    if len(steps) == 0:
        raise InputError(f"{folder}: holds one view only; give the whole scan.")
    (uneven,) = np.nonzero(np.abs(steps - np.median(steps)) >= abs(np.median(steps)) / 2)
    if len(uneven):
        raise InputError(
            f"{folder}: views are missing or repeated after {views[uneven[0]].path.name}; "
            "copy the scan again."
        )
    return views


def _check_steady(views: list[_View], centres: Doubles, shifts: Doubles) -> None:
    """Refuse a file whose geometry does not go with the others', as happens if it is damaged."""
    steps = np.diff(np.c_[np.unwrap(centres[:, 0]), centres[:, 1:]], axis=0)
    jumps = (np.abs(steps - np.median(steps, axis=0)) > _LARGEST_JITTER).any(axis=1)
    usual = mode(view.shared for view in views)
    is_odd = np.array([view.shared != usual for view in views])
    is_odd |= (np.abs(shifts) > _LARGEST_SHIFT).any(axis=1)
    # A stray view spoils the step to it and the step from it.
    is_odd |= np.r_[jumps[0] and not jumps[1:2].any(), jumps]
    if is_odd.any():
        raise InputError(
            f"{views[is_odd.argmax()].path}: its geometry does not fit that of the other views; "
            "copy the scan again."
        )


def _detector(file: Dataset, path: Path) -> Detector:
    shape = file[_SHAPE].value if _SHAPE in file else ""
    shape = (shape.decode() if isinstance(shape, bytes) else shape or "").strip("\0 ").upper()
    if shape not in ("", "CYLINDRICAL"):
        raise InputError(f"{path}: its detector is {shape}; only cylindrical ones are supported.")
    channel, row = _floats(file, _CENTRAL_ELEMENT, path)
    # GE counts the central channel from the other end, and from 0.
    if str(file.get("Manufacturer", "")).upper().split()[:1] == ["GE"]:
        channel = file.Rows - channel
    return Detector(
        channels=file.Rows,
        rows=file.Columns,
        distance_mm=_floats(file, _DISTANCE, path)[0],
        channel_mm=_floats(file, _CHANNEL_SPACING, path)[0],
        row_mm=_floats(file, _ROW_SPACING, path)[0],
        central_channel=channel - 1,
        central_row=row - 1,
    )


def _default_axes(file: Dataset, folder: Path) -> str:
    position = str(file.get("PatientPosition") or "")
    if position not in _AXES_BY_POSITION:
        raise InputError(f"{folder}: the patient lies {position}; state --scanner_axes for it.")
    return _AXES_BY_POSITION[position]


def _to_scanner(axes: str, axis_mm: Sequence[float]) -> Doubles:
    turn = np.array([_DIRECTIONS.get(letter, np.zeros(3)) for letter in str(axes).upper()])
    if turn.shape != (3, 3) or not np.linalg.det(turn) or not turn[2, 2]:
        raise InputError(
            f"--scanner_axes {axes} is no frame; give L or R and A or P, then S or I, as in RAS."
        )
    affine = np.eye(4)
    affine[:3] = np.c_[turn, -turn @ [*axis_mm, 0]]
    return affine
