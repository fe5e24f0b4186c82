"""Which DICOM files are read, skipped and refused."""

import tracemalloc

import numpy as np
import pytest
from pydicom import uid

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from tests.io.synthetic import assert_true_to_position, ct_series, enhanced, save


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": ["DERIVED", "SECONDARY"]},
        {"ImageType": None, "SliceThickness": None, "KVP": None, "SeriesNumber": ""},
        {"RescaleType": "HU"},
        {"RescaleType": "US"},
        {"RescaleType": "US", "ImageType": ["DERIVED", "SECONDARY"]},  # As ITK writes CT.
        {"RescaleType": "US", "ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MPR"]},
        {"RescaleIntercept": None, "intercept": 0},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage},
    ],
    ids=str,
)
def test_unusual_ct_is_read(tmp_path, tags):
    scan = open_scan(save(tmp_path, ct_series(SeriesInstanceUID="1.2", **tags)))
    assert scan.shape == (4, 6, 8)
    assert_true_to_position(scan)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"Modality": "MR", "SOPClassUID": uid.MRImageStorage}, "modality MR, not CT.*give CT"),
        ({"RescaleType": "MGML"}, "RescaleType MGML, not Hounsfield units"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]}, "EFF_ATOMIC_NUM, not"),
        ({"RescaleType": "US", "ImageType": ["DERIVED", "SECONDARY", "IODINE"]}, "Type US, not"),
        ({"RescaleType": "HU_MOD"}, "RescaleType HU_MOD, not Hounsfield units"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_MODIFIED"]}, "MAT_MODIFIED, not"),
        ({"PixelSpacing": None}, r"000\.dcm: has no usable PixelSpacing"),
        ({"PixelSpacing": [0, 0]}, "voxel size or orientation is zero"),
        ({"ImagePositionPatient": None}, r"000\.dcm: has no usable ImagePositionPatient"),
        ({"ImageOrientationPatient": [0] * 6}, r"000\.dcm: .*ImageOrientationPatient"),
        ({"NumberOfFrames": 3}, "has 3 frames but positions for 1"),
        ({"BitsStored": 8, "HighBit": 7}, "8-bit values, not Hounsfield"),
        ({"hu": np.array([[24, 20, 920, 1064, 1070, 1080]]), "intercept": 0}, r"HU \+ 1024"),
    ],
    ids=lambda value: "" if isinstance(value, str) else next(iter(value)),
)
def test_what_is_not_placeable_ct_in_hu_is_refused(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        open_scan(save(tmp_path, ct_series(**tags)))


def test_a_file_may_start_with_its_meta_header(tmp_path):
    for path in save(tmp_path, ct_series()).iterdir():
        path.write_bytes(path.read_bytes()[132:])
    assert_true_to_position(open_scan(tmp_path))


@pytest.mark.parametrize("maps_first", [True, False])
def test_only_the_frames_in_hu_are_read(tmp_path, maps_first):
    images, maps = ct_series(), ct_series(offset=500)
    dataset = enhanced(maps + images if maps_first else images + maps)
    for index, frame in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        is_map = (index < 4) == maps_first
        frame.PixelValueTransformationSequence[0].RescaleType = "MGML" if is_map else "HU"
    scan = open_scan(save(tmp_path, [dataset]))
    assert scan.shape == (4, 6, 8)
    assert_true_to_position(scan)


def test_one_image_without_its_intercept_is_named(tmp_path):
    slices = ct_series(range(9))
    del slices[2].RescaleIntercept
    with pytest.raises(InputError, match=r"002\.dcm: has no RescaleIntercept"):
        open_scan(save(tmp_path, slices))


def test_a_header_that_claims_100000_slices_takes_no_memory(tmp_path):
    dataset = enhanced(ct_series())
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = 100_000, 512, 512
    save(tmp_path, [dataset])
    tracemalloc.start()
    with pytest.raises(InputError, match="claims 512 x 512 x 100,000 voxels, above the limit"):
        open_scan(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 20
