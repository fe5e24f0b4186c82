"""One map as a float32 Parametric Map (PS3.3 A.75), written as its frames arrive."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from highdicom.sr import CodedConcept
from pydicom import Dataset, uid

from spectralzoo import __version__
from spectralzoo.io.dicom.derivation import (
    decimals,
    describe,
    inherited,
    item,
    reference,
    value_mapping,
)
from spectralzoo.io.dicom.headers import Frame
from spectralzoo.io.dicom.series_files import (
    PENDING_INSTANCE_UID,
    PENDING_SERIES_UID,
    SeriesFiles,
    derive_uid,
)
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.map_spec import MapSpec
from spectralzoo.io.scan import Scan
from spectralzoo.io.volume_headers import PRODUCER

#: An element's length has 32 bits. A larger map is spread over several instances.
MAX_PIXEL_BYTES = 2**32 - 4

_BODY = CodedConcept("123037004", "SCT", "Body structure")
_DERIVATION = CodedConcept("110001", "DCM", "Image Processing")
_SOURCE = CodedConcept("121322", "DCM", "Source image for image processing operation")


class ParametricMapSink:
    """Writes one frame for each source image, in ascending position, as dcmqi expects."""

    def __init__(self, folder: Path, scan: Scan, spec: MapSpec, series_number: int) -> None:
        self._frames = scan.dicom_frames
        self._template = _one_frame_map(scan, spec)
        describe(self._template, spec, series_number)
        self._files = SeriesFiles(folder)
        self._written = 0

    def write(self, planes: Voxels) -> None:
        for plane in planes:
            pixels = plane.astype("<f4", copy=False).tobytes()
            capacity = MAX_PIXEL_BYTES // len(pixels)
            if self._written % capacity == 0:
                frames = self._frames[self._written : self._written + capacity]
                self._files.begin(self._header(frames), "OF", len(frames) * len(pixels))
            self._files.append(pixels)
            self._written += 1

    def finish(self) -> None:
        self._files.finish()

    def close(self) -> None:
        self._files.close()

    def _header(self, frames: Sequence[Frame]) -> Dataset:
        dataset = copy.deepcopy(self._template)
        dataset.NumberOfFrames = len(frames)
        dataset.PerFrameFunctionalGroupsSequence = [
            _frame_groups(frame, number) for number, frame in enumerate(frames, self._written + 1)
        ]
        instances = {frame.file: reference(frame) for frame in frames}.values()
        for instance in instances:
            instance.pop("ReferencedFrameNumber", None)
        dataset.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances)
        return dataset


def _one_frame_map(scan: Scan, spec: MapSpec) -> Dataset:
    """highdicom's header for the first frame alone, since it would want all pixels in memory."""
    first = scan.dicom_frames[0]
    source = inherited(scan.dicom_frames)
    source.SOPClassUID = uid.CTImageStorage
    source.SOPInstanceUID = derive_uid("stand-in for the source images")
    source.Modality = "CT"
    source.Rows, source.Columns = first.file.shape
    source.ImagePositionPatient = decimals(first.position)
    source.ImageOrientationPatient = decimals(first.orientation)
    source.PixelSpacing = decimals(first.spacing)
    spacing = abs(float(np.dot(scan.stored.index_to_lps[:3, 0], first.normal)))
    source.SliceThickness, source.SpacingBetweenSlices = decimals(
        [first.thickness or spacing, spacing]
    )
    lowest, highest = (count * spec.step for count in spec.count_range)
    black, white = map(float, spec.window)
    with warnings.catch_warnings():
        # Remarks on the source's pseudonyms and UIDs, which the user can do nothing about.
        warnings.filterwarnings("ignore", "The string .* is unlikely|Invalid value for VR UI")
        dataset = highdicom.pm.ParametricMap(
            source_images=[source],
            pixel_array=np.zeros(first.file.shape, dtype=np.float32),
            series_instance_uid=PENDING_SERIES_UID,
            series_number=1,
            sop_instance_uid=PENDING_INSTANCE_UID,
            instance_number=1,
            manufacturer=PRODUCER,
            manufacturer_model_name=PRODUCER,
            software_versions=__version__,
            device_serial_number="none",
            contains_recognizable_visual_features=True,  # A face shows in these maps as in CT.
            real_world_value_mappings=[value_mapping(spec, (lowest, highest), step=1)],
            voi_lut_transformations=[
                highdicom.VOILUTTransformation(
                    (black + white) / 2, white - black, None, "LINEAR_EXACT"
                )
            ],
            content_date=source.ContentDate,
            content_time=source.ContentTime,
        )
    del dataset.FloatPixelData, dataset.SourceImageSequence
    # What comes from the clock or from chance would make every run's bytes differ.
    del dataset.InstanceCreationDate, dataset.InstanceCreationTime
    del dataset.ContributingEquipmentSequence
    for entry in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        entry.DimensionOrganizationUID = derive_uid(first.file.sop_instance, first.position)
    # Optional in the standard, but dcmqi crashes without it.
    anatomy = item(AnatomicRegionSequence=[_BODY], FrameLaterality="U")
    dataset.SharedFunctionalGroupsSequence[0].FrameAnatomySequence = [anatomy]
    # Only the attributes: highdicom's object also holds a database that is tied to this thread.
    return Dataset({element.tag: element for element in dataset})


def _frame_groups(frame: Frame, number: int) -> Dataset:
    source = reference(frame)
    source.PurposeOfReferenceCodeSequence = [_SOURCE]
    source.SpatialLocationsPreserved = "YES"
    return item(
        DerivationImageSequence=[
            item(SourceImageSequence=[source], DerivationCodeSequence=[_DERIVATION])
        ],
        FrameContentSequence=[item(DimensionIndexValues=number)],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(frame.position))],
    )
