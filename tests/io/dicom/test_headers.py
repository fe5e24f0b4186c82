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
