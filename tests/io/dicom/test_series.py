"""Study trees as a PACS exports them."""

import shutil

import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from tests.io.synthetic import CORONAL, assert_true_to_position, ct_series, heights, save


@pytest.fixture
def study(tmp_path):
    localizer = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    reformat = {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}
    report = {"Modality": "SR", "SOPClassUID": uid.XRayRadiationDoseSRStorage, "PixelData": None}
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": None}
    FileSet().write(tmp_path)
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" * 100)
    for datasets in [
        ct_series([0, 1], CORONAL, SeriesNumber=1, **localizer),
        ct_series(SeriesNumber=2),
        ct_series([0], CORONAL, SeriesNumber=2, **localizer),
        ct_series(SeriesNumber=3, offset=100),
        ct_series(orientation=CORONAL, SeriesNumber=4, offset=200, **reformat),
        ct_series(SeriesNumber=5, RescaleType="MGML"),
        ct_series([0] * 5, SeriesNumber=6),
        ct_series(SeriesNumber=7, ImageType=["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]),
        ct_series([0], SeriesNumber=8, ImagePositionPatient=None, PixelSpacing=None, **reformat),
        ct_series([0], SeriesNumber=997, **report),
        ct_series([0], SeriesNumber=999, **capture),
    ]:
        save(tmp_path / "DICOM", datasets, name="IM{}")
    (tmp_path / "DICOM" / "._IM0").write_bytes(b"a Finder resource fork")
    return tmp_path


def test_axial_series_are_cases_and_the_rest_is_counted(study):
    inventory = find_cases(study)
    assert inventory.is_cohort
    for case, offset in zip(inventory.cases, (0, 100), strict=True):
        assert_true_to_position(case.open(), offset)
    assert inventory.skipped == {
        "localizer": 3,
        "reformat of an axial series": 4,
        "RescaleType MGML, not Hounsfield units (HU)": 4,
        "modality SR, not CT": 1,
        "Secondary Capture Image, not a CT image": 1,
        "Media Storage Directory, not a CT image": 1,
        "repeated images of one position (bolus tracking)": 5,
        "projection or rendering": 4,
        "derived picture without geometry": 1,
        "not a scan": 1,
    }


@pytest.mark.parametrize(("series", "offset"), [("3", 100), ("1.2.3.3", 100), ("4", 200)])
def test_a_series_is_picked_by_number_or_uid(study, series, offset):
    assert_true_to_position(open_scan(study, series=series), offset)


def test_picking_a_series_does_not_rename_its_case(study):
    (picked,) = find_cases(study / "DICOM", series="3").cases
    assert picked == find_cases(study / "DICOM").cases[1]


def test_an_absent_series_is_refused_with_those_present(study):
    with pytest.raises(InputError, match=r"series 2, not 9: 4; series 3, not 9: 4"):
        find_cases(study, series="9")


def test_a_damaged_series_does_not_spoil_its_neighbour(tmp_path):
    save(tmp_path, ct_series(SeriesNumber=2) + ct_series(SeriesNumber=3, offset=100))
    (tmp_path / "001.dcm").write_bytes((tmp_path / "001.dcm").read_bytes()[:-10])
    damaged, intact = find_cases(tmp_path).cases
    assert_true_to_position(intact.open(), 100)
    with pytest.raises(InputError, match=r"001\.dcm: the file is truncated"):
        damaged.open()


@pytest.mark.parametrize("name", ["00{}.dcm", "IM000{}", "1.2.840.{}"])
def test_the_last_slice_cannot_vanish_wherever_its_file_is_cut(tmp_path, name):
    last = save(tmp_path, ct_series([0, 1, 2]), name) / name.format(2)
    data = last.read_bytes()
    (tmp_path / "DONE").touch()
    for length in range(0, len(data), 3):
        last.write_bytes(data[:length])
        (case,) = find_cases(tmp_path).cases
        with pytest.raises(InputError, match=f"{last.name}: "):
            case.open()


def test_a_second_copy_of_a_file_is_skipped(tmp_path):
    save(tmp_path, ct_series())
    shutil.copy(tmp_path / "001.dcm", tmp_path / "001 (copy).dcm")
    assert find_cases(tmp_path).skipped == {"second copy of an image": 1}
    assert heights(open_scan(tmp_path)) == [0, 2.5, 5, 7.5]


def test_a_series_spread_over_the_folders_of_a_disc_is_one_scan(tmp_path):
    save(tmp_path / "DICOM" / "00", ct_series([0, 2, 4]))
    save(tmp_path / "DICOM" / "01", ct_series([6, 8]))
    scan = open_scan(tmp_path)
    assert heights(scan) == [0, 2, 4, 6, 8]
    assert_true_to_position(scan)
    assert "spread over 2 folders" in scan.notes[0]


@pytest.mark.parametrize("other", [{"PatientID": "P18"}, {"StudyInstanceUID": "1.2.5"}], ids=str)
def test_folders_of_different_patients_or_studies_are_never_joined(tmp_path, other):
    save(tmp_path / "p1", ct_series([0, 2, 4]))
    save(tmp_path / "p2", ct_series([6, 8], **other))
    assert [heights(case.open()) for case in find_cases(tmp_path).cases] == [[0, 2, 4], [6, 8]]


def test_two_series_at_two_tube_voltages_are_noted_as_a_pair(tmp_path):
    save(tmp_path / "A", ct_series(SeriesNumber=2, KVP=100))
    save(tmp_path / "B", ct_series(SeriesNumber=3, KVP=140))
    notes = [case.open().notes for case in find_cases(tmp_path).cases]
    assert all("at 100kVp and 140kVp look like a dual-energy pair" in note for (note,) in notes)
    assert len(notes) == 2
