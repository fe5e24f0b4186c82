"""One map as 16-bit derived CT images, which every viewer can show."""

from pathlib import Path

from pydicom import Dataset, uid

from spectralzoo.io.dicom.derivation import decimals, describe, inherited, reference, value_mapping
from spectralzoo.io.dicom.series_files import SeriesFiles
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.map_spec import MapSpec
from spectralzoo.io.scan import Scan


class DerivedImageSink:
    """Writes one image to `folder` for each of the source's, at the same position."""

    def __init__(self, folder: Path, scan: Scan, spec: MapSpec, series_number: int) -> None:
        self._spec = spec
        self._frames = iter(scan.dicom_frames)
        self._dataset = _common_attributes(scan, spec, series_number)
        self._files = SeriesFiles(folder)

    def write(self, planes: Voxels) -> None:
        for plane, frame in zip(planes, self._frames, strict=False):
            self._dataset.ImagePositionPatient = decimals(frame.position)
            self._dataset.SourceImageSequence = [reference(frame)]
            pixels = self._spec.quantise(plane).tobytes()
            self._files.begin(self._dataset, "OW", len(pixels))
            self._files.append(pixels)

    def finish(self) -> None:
        self._files.finish()

    def close(self) -> None:
        self._files.close()


def _common_attributes(scan: Scan, spec: MapSpec, series_number: int) -> Dataset:
    first = scan.dicom_frames[0]
    dataset = inherited(scan.dicom_frames)
    describe(dataset, spec, series_number)
    dataset.SOPClassUID = uid.CTImageStorage
    dataset.Modality = "CT"
    dataset.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    if spec.unit == "HU" and spec.estimated:
        dataset.SyntheticData = "YES"
    dataset.Laterality = None
    dataset.KVP = dataset.AcquisitionNumber = None  # The source's would be untrue of this image.

    dataset.ImageOrientationPatient = decimals(first.orientation)
    dataset.PixelSpacing = decimals(first.spacing)
    dataset.SliceThickness = decimals([first.thickness]) if first.thickness else None
    dataset.Rows, dataset.Columns = first.file.shape
    dataset.SamplesPerPixel = 1
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    dataset.PixelRepresentation = 1

    dataset.RescaleSlope = f"{spec.step:.14f}".rstrip("0").rstrip(".")
    dataset.RescaleIntercept = 0
    dataset.RescaleType = spec.unit.upper().replace("/", "")
    # By PS3.3 C.11.2.1.2, a centre of 1 and a width of 2 span exactly [0, 1].
    black, white = spec.window
    dataset.WindowCenter, dataset.WindowWidth = (black + white + 1) / 2, white - black + 1
    mapping = value_mapping(spec, spec.count_range, spec.step)
    for end in ("First", "Last"):  # Their type is that of the pixels, which the item cannot see.
        mapping[f"RealWorldValue{end}ValueMapped"].VR = "SS"
    dataset.RealWorldValueMappingSequence = [mapping]
    return dataset
