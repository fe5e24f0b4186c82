"""What every DICOM object that we write takes from its source, and says about itself."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pydicom
from highdicom.pm import RealWorldValueMapping
from highdicom.sr import CodedConcept
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import DA, TM, format_number_as_ds

from spectralzoo import __version__
from spectralzoo.io.dicom.headers import Frame, reading_dicom
from spectralzoo.io.dicom.series_files import derive_uid
from spectralzoo.io.map_spec import MapSpec
from spectralzoo.io.volume_headers import PRODUCER

_TYPE_2 = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("PatientPosition", "PositionReferenceIndicator"),
)
_OPTIONAL = (
    *("StudyDescription", "IssuerOfPatientID", "PatientAge", "PatientSize", "PatientWeight"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "ContentDate", "ContentTime"),
    *("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"),
)
_UNITS = {
    "fraction": CodedConcept("1", "UCUM", "no units"),
    "HU": CodedConcept("[hnsf'U]", "UCUM", "Hounsfield unit"),
    "mg/mL": CodedConcept("mg/mL", "UCUM", "mg/mL"),
}


def inherited(frames: Sequence[Frame]) -> Dataset:
    """The source's patient, study, series and frame of reference, made valid.

    Anonymisers delete type 2 attributes or fill them with text. Those are written empty.
    """
    first = frames[0]
    dataset = Dataset()
    with reading_dicom(first.file.path):
        source = pydicom.dcmread(first.file.path, stop_before_pixels=True, force=True)
        for keyword in (*_TYPE_2, *_OPTIONAL):
            if element := _valid_element(keyword, source):
                dataset.add(element)
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "SeriesInstanceUID"):
            # Kept even if it breaks the rules for UIDs: it is what ties the result to its source.
            made_up = derive_uid(keyword, first.file.study, first.file.sop_instance, first.position)
            setattr(dataset, keyword, source.get(keyword) or made_up)
    for keyword in _TYPE_2:
        dataset.setdefault(keyword, None)
    if dataset.PatientSex not in ("M", "F", "O"):
        dataset.PatientSex = None
    if dataset.get("PatientIdentityRemoved") == "YES":
        dataset.setdefault("DeidentificationMethod", "As in the source images")
    if not all(str(element.value).isascii() for element in dataset):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    # Not the clock, so that a repeated run gives the same bytes.
    dataset.setdefault("ContentDate", dataset.StudyDate or "19000101")
    dataset.setdefault("ContentTime", dataset.StudyTime or "000000")
    return dataset


def _valid_element(keyword: str, source: Dataset) -> DataElement | None:
    kind = dictionary_VR(keyword)
    with suppress(ValueError, TypeError, OverflowError):
        value: Any = source.get(keyword)
        if value and kind in ("DA", "TM"):
            value = str(DA(value) if kind == "DA" else TM(value))
        if value:
            return DataElement(keyword, kind, value, validation_mode=config.RAISE)
    return None


def describe(dataset: Dataset, spec: MapSpec, series_number: int) -> None:
    """Say what the series holds and who made it."""
    title = f"{spec.name} {spec.unit}"
    dataset.SeriesDescription = _text(
        f"{title} (single-energy estimate)" if spec.estimated else title
    )
    dataset.SeriesNumber = series_number
    dataset.ImageComments = _text(f"{spec.description} (research use only)", limit=10_240)
    dataset.Manufacturer = dataset.ManufacturerModelName = PRODUCER
    dataset.SoftwareVersions = __version__


def value_mapping(
    spec: MapSpec, stored_range: tuple[Any, Any], step: float
) -> RealWorldValueMapping:
    """The map's own unit, in coded form, for stored values within `stored_range`."""
    return RealWorldValueMapping(
        lut_label=_text(spec.name, limit=16),
        lut_explanation=_text(spec.description or spec.name),
        unit=_UNITS[spec.unit],
        value_range=stored_range,
        slope=step,
        intercept=0,
    )


def reference(frame: Frame) -> Dataset:
    """A sequence item that points to a source image."""
    named = item(ReferencedSOPClassUID=frame.file.sop_class)
    instance = frame.file.sop_instance or derive_uid(frame.file.study, frame.position)
    named.add(
        DataElement("ReferencedSOPInstanceUID", "UI", instance, validation_mode=config.IGNORE)
    )
    if frame.file.is_multiframe:
        named.ReferencedFrameNumber = frame.index + 1
    return named


def item(**attributes: object) -> Dataset:
    """A data set from keywords and values."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers within the 16 characters of a decimal string."""
    return [format_number_as_ds(float(value)) for value in values]


def _text(text: str, limit: int = 64) -> str:
    return text.encode("ascii", "replace").decode().replace("\\", "/")[:limit]
