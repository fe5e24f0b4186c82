"""What one DICOM file says about its images: enough to group, sort and check a series."""

import math
import os
import re
import struct
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.multival import MultiValue

from spectralzoo.io.dicom.energy import Lookup, stated_energy
from spectralzoo.io.errors import InputError, reading, truncated
from spectralzoo.io.limits import check_shape
from spectralzoo.io.volume_headers import PRODUCER
from spectralzoo.physics.energies import Energy

_CT_CLASSES = {
    "1.2.840.10008.5.1.4.1.1.2",  # CT Image
    "1.2.840.10008.5.1.4.1.1.2.1",  # Enhanced CT Image
    "1.2.840.10008.5.1.4.1.1.2.2",  # Legacy Converted Enhanced CT Image
}
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_META_STARTS = (b"\x02\0\0\0UL", b"\x02\0\x01\0OB")

#: Values of ImageType that mark a spectral result other than HU (PS3.3 C.8.2.1.1.1, and vendors).
_NOT_HU = {
    *("EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "VALUE_BASED"),
    *("MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_MODIFIED"),
}
#: Values of ImageType that say nothing of what the pixels measure.
_PLAIN = {
    *("", "DERIVED", "PRIMARY", "SECONDARY", "AXIAL", "REFORMATTED", "MPR"),
    *("HELIX", "CT_SOM5 SPI", "CT_SOM5 MPR"),
}
_NOT_SLICES = {
    "LOCALIZER": "localizer",
    "SCREEN SAVE": "screen capture",
    **dict.fromkeys(["MIP", "MINIP", "CT_SOM5 MIP", "CT_SOM5 VRT"], "projection or rendering"),
}

#: The functional group in which a multi-frame file keeps each attribute (PS3.3 C.7.6.16, C.8.15.3).
_FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "EnergyWeightingFactor": "CTXRayDetailsSequence",
    "FrameType": "CTImageFrameTypeSequence",
    "ConvolutionKernel": "CTReconstructionSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "StackID": "FrameContentSequence",
}

#: Where a Legacy Converted file keeps what has no functional group there, such as KVP.
_UNASSIGNED = (
    "UnassignedPerFrameConvertedAttributesSequence",
    "UnassignedSharedConvertedAttributesSequence",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class DicomFile:
    """A CT file. Its pixels, each a `word`, start at byte `pixel_offset` unless it is deflated."""

    path: Path
    sop_class: str
    sop_instance: str
    patient: str
    study: str
    is_multiframe: bool
    is_ours: bool
    shape: tuple[int, int]
    syntax: uid.UID
    word: np.dtype[Any]
    bits_stored: int
    padding: int | None
    pixel_offset: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """One CT image, the `index`-th of its file. Lengths are in mm and positions in LPS.

    `labels` holds, most telling first, what else may tell two images at one position apart.
    """

    file: DicomFile
    index: int
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    thickness: float | None
    slope: float
    intercept: float
    states_intercept: bool
    energy: Energy | None
    is_derived: bool
    acquisition: float | None
    instance: float | None
    labels: tuple[str, ...]

    @property
    def normal(self) -> tuple[float, ...]:
        return tuple(np.cross(self.orientation[:3], self.orientation[3:]))


@dataclass(frozen=True, slots=True)
class Header:
    """One file's CT `frames`; or why it is `skipped`; or the `problem` that spoils its series."""

    path: Path
    series_uid: str = ""
    series_number: int | None = None
    frames: tuple[Frame, ...] = ()
    skipped: str | None = None
    problem: str | None = None


@contextmanager
def reading_dicom(path: Path) -> Iterator[None]:
    """`reading`, without pydicom's warnings about the small faults that most archives have."""
    with reading(path, "DICOM"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def read_header(path: Path) -> Header:
    """Read any file up to its pixels. A fault is returned, not raised: it concerns one case."""
    series_uid, series_number = "", None
    try:
        with reading_dicom(path), path.open("rb") as file:
            start = file.read(132)
            file.seek(0)
            if not _starts_like_dicom(start):
                if _was_dicom(path, start):
                    raise ValueError("it is empty or has no DICOM header")
                return Header(path, skipped="not a scan")
            dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            series_uid = _shared(str(dataset.get("SeriesInstanceUID") or ""))
            number = dataset.get("SeriesNumber")
            series_number = int(number) if isinstance(number, int) else None
            if "BitsAllocated" not in dataset and _may_be_ct(dataset):
                raise truncated(path)
            lookups = _lookups(dataset, path)
            # One multi-energy file may hold images in HU beside maps in other units.
            reasons = [_reason_to_skip(dataset, get) for get in lookups]
            if all(reasons):
                return Header(path, series_uid, series_number, skipped=reasons[0])
            source = _describe_file(dataset, file, path, len(lookups))
            frames = tuple(
                _frame(source, index, get, stated_energy(get, dataset))
                for index, get in enumerate(lookups)
                if not reasons[index]
            )
            return Header(path, series_uid, series_number, frames)
    except InputError as error:
        return Header(path, series_uid, series_number, problem=str(error))


def _was_dicom(path: Path, start: bytes) -> bool:
    """Whether the name is an image's. One such as IM0001 counts only if the file is blank."""
    is_blank = not start[:128].strip(b"\0") and b"DICM".startswith(start[128:].rstrip(b"\0"))
    is_numbered = re.fullmatch(r"[A-Za-z_]*[\d.]+", path.name) is not None
    return path.suffix.lower() in (".dcm", ".ima") or (is_blank and is_numbered)


def _starts_like_dicom(start: bytes) -> bool:
    # Some archives drop the preamble, so that a low element of group 0002 or 0008 comes first.
    is_bare = len(start) == 132 and start[:2] + start[3:4] == b"\x08\0\0"
    return start[128:] == b"DICM" or is_bare or start.startswith(_META_STARTS)


def _may_be_ct(dataset: Dataset) -> bool:
    """Whether the class is CT, as far as the file goes: it may end in the middle of the UID."""
    stated = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID") or ""
    return any(sop_class.startswith(stated) for sop_class in _CT_CLASSES)


def _reason_to_skip(dataset: Dataset, get: Lookup) -> str | None:
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    modality = dataset.get("Modality")
    if modality and modality != "CT":
        return f"modality {modality}, not CT"
    # Some converters write CT as a secondary capture, but with its geometry.
    converted = sop_class == _SECONDARY_CAPTURE and "ImagePositionPatient" in dataset
    if sop_class and sop_class not in _CT_CLASSES and not converted:
        return f"{uid.UID(sop_class).name.removesuffix(' Storage')}, not a CT image"
    image_type = set(_words(get("FrameType") or get("ImageType")))
    if kinds := image_type & _NOT_SLICES.keys():
        return _NOT_SLICES[min(kinds)]
    if "DERIVED" in image_type and not (get("ImagePositionPatient") or get("PixelSpacing")):
        return "derived picture without geometry"
    if dataset.get("SamplesPerPixel", 1) != 1:
        return "colour image"
    unit = str(get("RescaleType") or "").strip().upper()
    # US means unspecified. ITK puts it on all CT, but a result that names its kind means it.
    is_plain = "DERIVED" not in image_type or image_type <= _PLAIN
    in_hu = unit in ("", "HU") or (unit.startswith(("HU_", "HOUNSFIELD")) and unit != "HU_MOD")
    if not in_hu and not (unit == "US" and is_plain):
        return f"RescaleType {unit}, not Hounsfield units (HU)"
    if kinds := image_type & _NOT_HU:
        return f"ImageType {min(kinds)}, not Hounsfield units (HU)"
    return None


def _lookups(dataset: Dataset, path: Path) -> list[Lookup]:
    """For each frame, a function from an attribute's keyword to its value or None."""
    count = int(dataset.get("NumberOfFrames") or 1)
    check_shape((count, dataset.get("Rows", 1), dataset.get("Columns", 1)), path)
    shared = list(dataset.get("SharedFunctionalGroupsSequence") or ())

    def lookup(groups: list[Dataset]) -> Lookup:
        groups += [item for g in groups for name in _UNASSIGNED for item in g.get(name) or ()]

        def get(keyword: str) -> Any:
            for group in groups if keyword in _FUNCTIONAL_GROUPS else ():
                items = group.get(_FUNCTIONAL_GROUPS[keyword])
                if items and keyword in items[0]:
                    return items[0].get(keyword)
            owner = next((group for group in groups if keyword in group), dataset)
            return owner.get(keyword)

        return get

    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    return [lookup([own, *shared]) for own in per_frame] or [lookup(shared)]


def _describe_file(dataset: Dataset, file: BinaryIO, path: Path, frames: int) -> DicomFile:
    """`file` stands at the pixel data element."""
    claimed = int(dataset.get("NumberOfFrames") or 1)
    if claimed != frames:
        raise InputError(
            f"{path}: has {claimed:,} frames but positions for {frames:,}; "
            "export the series again as single slices or as Enhanced CT."
        )
    syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if not syntax.is_transfer_syntax:
        raise InputError(f"{path}: has the private encoding {syntax}; export it as standard DICOM.")
    signed = dataset.PixelRepresentation == 1
    padding = dataset.get("PixelPaddingValue")
    if isinstance(padding, int) and signed and padding >= 1 << 15:  # Often written unsigned.
        padding -= 1 << 16
    order, kind = "<" if syntax.is_little_endian else ">", "i" if signed else "u"
    word = np.dtype(f"{order}{kind}{dataset.BitsAllocated // 8}")
    pixel_bytes = frames * dataset.Rows * dataset.Columns * word.itemsize
    return DicomFile(
        path=path,
        sop_class=_shared(str(dataset.get("SOPClassUID") or uid.CTImageStorage)),
        sop_instance=str(dataset.get("SOPInstanceUID") or ""),
        patient=_shared(str(dataset.get("PatientID") or "")),
        study=_shared(str(dataset.get("StudyInstanceUID") or "")),
        is_multiframe="PerFrameFunctionalGroupsSequence" in dataset,
        is_ours=dataset.get("Manufacturer") == PRODUCER,
        shape=(dataset.Rows, dataset.Columns),
        syntax=_shared(syntax),
        word=word,
        bits_stored=dataset.BitsStored,
        padding=padding if isinstance(padding, int) else None,
        pixel_offset=_locate_pixels(file, path, syntax, pixel_bytes),
    )


def _locate_pixels(file: BinaryIO, path: Path, syntax: uid.UID, pixel_bytes: int) -> int:
    """Check that all pixels are in the file without reading them, and return their offset."""
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        return 0  # pydicom has inflated the whole file, and would have failed.
    start = file.tell()
    element = file.read(12)
    explicit = element[4:6] in (b"OB", b"OW", b"UN")
    start += 12 if explicit else 8
    if start > (size := os.fstat(file.fileno()).st_size):
        raise truncated(path)
    if element[:4] not in (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10"):
        raise ValueError("it has no integer pixel data")
    order: Literal["little", "big"] = "little" if syntax.is_little_endian else "big"
    length = int.from_bytes(element[8:] if explicit else element[4:8], order)
    if syntax.is_compressed:
        fragments(file, start, path)
    elif length < pixel_bytes:
        raise ValueError(f"it has {length:,} bytes of pixels where its size needs {pixel_bytes:,}")
    elif start + pixel_bytes > size:
        raise truncated(path)
    return start


def fragments(file: BinaryIO, start: int, path: Path) -> list[tuple[int, int]]:
    """The offset and length of each item of compressed pixel data (PS3.5 A.4)."""
    found: list[tuple[int, int]] = []
    while file.seek(start) and len(opening := file.read(8)) == 8:
        tag, length = struct.unpack("<4sI", opening)
        if tag == b"\xfe\xff\xdd\xe0":
            return found
        if tag != b"\xfe\xff\x00\xe0":
            raise ValueError("its compressed pixel data is damaged")
        found.append((start + 8, length))
        start += 8 + length
    raise truncated(path)


def _frame(file: DicomFile, index: int, get: Lookup, energy: Energy | None) -> Frame:
    def unusable(keyword: str) -> InputError:
        return InputError(f"{file.path}: has no usable {keyword}; export the series again with it.")

    def vector(keyword: str, length: int) -> tuple[float, ...]:
        value = get(keyword)
        numbers = tuple(map(float, value)) if isinstance(value, MultiValue) else ()
        if len(numbers) != length or not math.isfinite(sum(numbers)):
            raise unusable(keyword)
        return numbers

    orientation = vector("ImageOrientationPatient", 6)
    if not _is_orthonormal(orientation):
        raise unusable("ImageOrientationPatient")
    slope, intercept = float(get("RescaleSlope") or 1), float(get("RescaleIntercept") or 0)
    if not abs(slope) + abs(intercept) < 1e9:
        raise unusable("RescaleSlope and RescaleIntercept")
    image_type = _words(get("FrameType") or get("ImageType"))
    acquisition = _positive(get("FrameAcquisitionNumber") or get("AcquisitionNumber"))
    labels = (
        str(acquisition),
        str(get("TemporalPositionIndex") or get("TemporalPositionIdentifier")),
        str(get("StackID")),
        str(get("SeriesDescription")),
        str(get("ConvolutionKernel")),
        " ".join(image_type),
        str(get("AcquisitionTime")),
        file.sop_instance if file.is_multiframe else "",
    )
    return Frame(
        file=file,
        index=index,
        position=vector("ImagePositionPatient", 3),
        orientation=_shared(orientation),
        spacing=_shared(vector("PixelSpacing", 2)),
        thickness=_positive(get("SliceThickness")),
        slope=slope,
        intercept=intercept,
        states_intercept=get("RescaleIntercept") not in (None, ""),
        energy=_shared(energy),
        is_derived="DERIVED" in image_type,
        acquisition=acquisition,
        instance=index if file.is_multiframe else _positive(get("InstanceNumber")),
        labels=_shared(labels),
    )


@lru_cache(maxsize=64)
def _is_orthonormal(orientation: tuple[float, ...]) -> bool:
    directions = np.reshape(orientation, (2, 3)).clip(-2, 2)
    return np.allclose(directions @ directions.T, np.eye(2), atol=0.02)


def _words(value: Any) -> list[str]:
    values = value if isinstance(value, MultiValue) else [value or ""]
    return [str(word).strip().upper() for word in values]


@lru_cache(maxsize=4096)
def _shared(value: Hashable) -> Any:
    """One copy of a value that a whole series repeats, which halves the memory of an index."""
    return value


def _positive(value: Any) -> float | None:
    """An optional number; anonymisers leave these empty, zero or filled with text."""
    return float(value) if isinstance(value, int | float) and 0 < value < np.inf else None
