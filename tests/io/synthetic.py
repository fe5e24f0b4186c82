"""Small scans whose value is a known function of patient position, in every format."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

SHARED = Path(__file__).parents[2].parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")

AXIAL = (1, 0, 0, 0, 1, 0)
PRONE = (-1, 0, 0, 0, -1, 0)
FEET_FIRST = (-1, 0, 0, 0, 1, 0)
DECUBITUS = (0, 1, 0, -1, 0, 0)
CORONAL = (1, 0, 0, 0, 0, -1)
SAGITTAL = (0, 1, 0, 0, 0, -1)
TILTED = (1, 0, 0, 0, np.cos(0.35), -np.sin(0.35))

FLIP_XY = np.diag([-1.0, -1.0, 1.0, 1.0])
#: From (column, row, slice) to LPS.
AFFINE = np.array([[0.8, 0, 0, -3], [0, 0.5, 0, -2], [0, 0, 2.5, 4], [0, 0, 0, 1]])


def hu_at(lps):
    """So steep that half a voxel's error along any axis shows through the rounding to whole HU."""
    return np.asarray(lps) @ [7.0, 11.0, 5.0] - 300


def positions(shape, affine):
    return np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]


def assert_true_to_position(scan, offset=0):
    """The scan is in the axial frame, and each voxel holds the value of its patient position."""
    expected = hu_at(positions(scan.shape, scan.index_to_lps)) + offset
    np.testing.assert_allclose(scan.read(), expected, atol=0.6)
    directions = scan.index_to_lps[:3, :3] / np.linalg.norm(scan.index_to_lps[:3, :3], axis=0)
    assert abs(directions[2, 0]) > 0.7
    assert directions[1, 1] > 0.7
    assert directions[0, 2] > 0.7


def heights(scan):
    """The z of each slice's first voxel."""
    return (scan.index_to_lps[2, 3] + scan.index_to_lps[2, 0] * np.arange(scan.shape[0])).tolist()


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def ct_slice(
    position,
    orientation=AXIAL,
    *,
    shape=(6, 8),
    spacing=(0.5, 0.8),
    offset=0,
    slope=1,
    intercept=-1024,
    hu=None,
    **tags,
):
    """One CT image of `hu_at` plus `offset`, or of `hu`. A tag given as None is left out."""
    if hu is None:
        rows, columns = np.indices(shape)[..., None]
        down, along = np.array(orientation[3:]), np.array(orientation[:3])
        hu = hu_at(position + rows * spacing[0] * down + columns * spacing[1] * along) + offset
    attributes = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": f"1.2.3.{tags.get('SeriesNumber', 2)}",
        "FrameOfReferenceUID": "1.2.4",
        "SeriesNumber": 2,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Doe^Jane",
        "PatientID": "P17",
        "PatientSex": "F",
        "StudyID": "1",
        "StudyDate": "20240101",
        "KVP": 120,
        "SliceThickness": 2.5,
        "ImagePositionPatient": [round(float(x), 5) for x in position],
        "ImageOrientationPatient": [round(float(x), 7) for x in orientation],
        "PixelSpacing": list(spacing),
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
        "Rows": hu.shape[0],
        "Columns": hu.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "PixelData": np.rint((hu - intercept) / slope).astype("<i2").tobytes(),
    } | tags
    dataset = item(**{key: value for key, value in attributes.items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def ct_series(zs=(0, 2.5, 5, 7.5), orientation=AXIAL, *, direction=None, **options):
    """Images at the distances `zs` along `direction`, which is their normal unless given."""
    direction = np.cross(orientation[:3], orientation[3:]) if direction is None else direction
    start = np.array([-3.0, -2.0, 0.0])
    return [ct_slice(start + z * np.array(direction), orientation, **options) for z in zs]


def enhanced(slices):
    """The same images as one Enhanced CT file."""
    first = slices[0]
    dataset = item(**{element.keyword: element.value for element in first})
    dataset.file_meta = first.file_meta
    dataset.SOPClassUID = uid.EnhancedCTImageStorage
    dataset.NumberOfFrames = len(slices)
    dataset.PixelData = b"".join(one.PixelData for one in slices)

    def group(source, *keywords):
        for keyword in keywords:
            dataset.pop(keyword, None)
        return [item(**{keyword: source[keyword].value for keyword in keywords})]

    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=group(first, "ImageOrientationPatient"),
            PixelMeasuresSequence=group(first, "PixelSpacing", "SliceThickness"),
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=group(one, "ImagePositionPatient"),
            PixelValueTransformationSequence=group(one, "RescaleSlope", "RescaleIntercept"),
            CTXRayDetailsSequence=group(one, "KVP"),
        )
        for one in slices
    ]
    return dataset


def save(folder, datasets, name="{:03d}.dcm"):
    """Add the data sets to `folder`, numbered after the files that are there."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets, start=len(list(folder.iterdir()))):
        dataset.save_as(folder / name.format(index), enforce_file_format=True)
    return folder


def save_nifti(path, data=None, affine=AFFINE, kind=nibabel.Nifti1Image):
    """`affine` leads to LPS. Without `data`, the volume is 8 x 6 x 4 voxels of `hu_at`."""
    if data is None:
        data = np.rint(hu_at(positions((8, 6, 4), affine))).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    kind(data, FLIP_XY @ affine).to_filename(path)
    return path


def itk_volume(image):
    """An ITK image's voxels as (column, row, slice), and the affine from there to LPS."""
    import itk

    affine = np.eye(4)
    affine[:3, :3] = itk.array_from_matrix(image.GetDirection()) * np.array(image.GetSpacing())
    affine[:3, 3] = image.GetOrigin()
    return itk.array_from_image(image).T, affine
