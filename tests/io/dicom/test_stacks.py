"""Sorting and splitting a series, checked by the value at each patient position."""

import itk
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from tests.io import synthetic
from tests.io.synthetic import assert_true_to_position, ct_series, heights, itk_volume, save

ORIENTATIONS = ["AXIAL", "PRONE", "FEET_FIRST", "DECUBITUS", "CORONAL", "SAGITTAL"]


def scans(folder):
    return [case.open() for case in find_cases(folder).cases]


def test_names_and_instance_numbers_do_not_decide_the_order(tmp_path):
    slices = ct_series([5, 0, 10, 7.5, 2.5])
    for dataset, number in zip(slices, [1, 4, 4, 2, 9], strict=True):
        dataset.InstanceNumber = number
    scan = open_scan(save(tmp_path, slices, name="IM{}"))
    assert heights(scan) == [0, 2.5, 5, 7.5, 10]
    assert (scan.energy.value, scan.notes, scan.is_dicom) == (120, [], True)
    assert_true_to_position(scan)


@pytest.mark.parametrize("name", ORIENTATIONS)
def test_every_patient_position_and_plane_comes_in_the_axial_frame(tmp_path, name):
    scan = open_scan(save(tmp_path, ct_series(orientation=getattr(synthetic, name))))
    assert sorted(scan.shape) == [4, 6, 8]
    assert scan.voxel_ml == pytest.approx(0.5 * 0.8 * 2.5 / 1000)
    assert_true_to_position(scan)


@pytest.mark.parametrize("decimals", [1, 2])
def test_rounded_positions_make_one_even_volume(tmp_path, decimals):
    zs = np.round(0.625 * np.arange(17), decimals)
    scan = open_scan(save(tmp_path, ct_series(zs, SliceThickness=0.625)))
    assert heights(scan) == pytest.approx(0.625 * np.arange(17))
    assert scan.read()[:, 0, 0] == pytest.approx(-343 + 5 * zs, abs=0.5)


def test_gantry_tilt_keeps_each_voxel_in_place(tmp_path):
    scan = open_scan(save(tmp_path, ct_series(orientation=synthetic.TILTED, direction=(0, 0, 1))))
    assert scan.index_to_lps[:3, 0] == pytest.approx([0, 0, 2.5])
    assert scan.slice_mm == pytest.approx(2.5 * np.cos(0.35))
    assert_true_to_position(scan)


@pytest.mark.parametrize("shape", [(138, 138), (65, 97)])
def test_one_slice_of_oblong_pixels(tmp_path, shape):
    save(tmp_path, ct_series([3], shape=shape, SliceThickness=4))
    scan = open_scan(tmp_path / "000.dcm")
    assert (scan.shape, scan.pixel_mm) == ((1, *shape), (0.5, 0.8))
    assert scan.slice_mm == pytest.approx(4)
    assert_true_to_position(scan)


@pytest.mark.parametrize(
    ("runs", "place"),
    [
        ([[0, 2, 4], [8, 10]], "z = 4 and 8 mm"),
        ([[0], [4, 6, 8]], "z = 0 and 4 mm"),
        ([[0, 2], [6, 8]], "z = 2 and 6 mm"),
        ([[0, 1, 2, 3], [8, 13]], "z = 3 and 8 mm"),
    ],
)
def test_each_evenly_spaced_run_is_a_case_that_names_the_gap(tmp_path, runs, place):
    found = scans(save(tmp_path, ct_series([z for run in runs for z in run])))
    assert [heights(scan) for scan in found] == runs
    for scan in found:
        assert place in scan.notes[0]
        assert_true_to_position(scan)


def test_a_change_of_step_as_small_as_rounding_still_splits(tmp_path):
    zs = np.cumsum([0.6] * 12 + [0.7] * 9)
    found = scans(save(tmp_path, ct_series(zs)))
    assert [scan.slice_mm for scan in found] == pytest.approx([0.6, 0.7])
    assert [z for scan in found for z in heights(scan)] == pytest.approx(zs)


def test_two_thicknesses_are_two_cases_and_the_gap_is_named(tmp_path):
    thin, thick = ct_series([0, 1, 2], SliceThickness=1), ct_series([5, 10, 15], SliceThickness=5)
    found = scans(save(tmp_path, thin + thick))
    assert [heights(scan) for scan in found] == [[0, 1, 2], [5, 10, 15]]
    for scan in found:
        assert "thickness 1 mm" in scan.notes[0]
        assert "gap or a change of spacing between z = 2 and 5 mm" in scan.notes[1]
        assert_true_to_position(scan)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("AcquisitionNumber", (1, 2)),
        ("KVP", (80, 140)),
        ("TemporalPositionIdentifier", (1, 2)),
        ("AcquisitionTime", ("101500", "101545")),
        ("ConvolutionKernel", ("B30f", "B70f")),
    ],
)
def test_two_acquisitions_at_the_same_positions_are_not_mixed(tmp_path, keyword, values):
    first, second = (ct_series(offset=100 * n, **{keyword: v}) for n, v in enumerate(values))
    found = scans(save(tmp_path, first[:2] + second + first[2:]))
    assert [scan.shape[0] for scan in found] == [4, 4]
    for scan, offset in zip(found, (0, 100), strict=True):
        assert_true_to_position(scan, offset)
        assert any("dual-energy pair" in note for note in scan.notes) == (keyword == "KVP")


def test_two_acquisitions_of_one_slice_survive_sharing_a_uid(tmp_path):
    for n in range(2):
        save(
            tmp_path, ct_series([0], offset=100 * n, AcquisitionNumber=n + 1, SOPInstanceUID="1.2")
        )
    for scan, offset in zip(scans(tmp_path), (0, 100), strict=True):
        assert_true_to_position(scan, offset)


def test_acquisitions_whose_slices_alternate_are_not_interleaved(tmp_path):
    first = ct_series([0, 4, 8], AcquisitionNumber=1)
    second = ct_series([2, 6, 10], AcquisitionNumber=2, offset=100)
    found = scans(save(tmp_path, first + second))
    assert [heights(scan) for scan in found] == [[0, 4, 8], [2, 6, 10]]
    assert_true_to_position(found[1], 100)


@pytest.mark.parametrize("passes", [1, 2])
def test_the_table_stops_of_a_sequential_scan_are_one_volume(tmp_path, passes):
    for n in range(passes):
        for stop, zs in enumerate([(0, 2), (4, 6), (8, 10)], start=1):
            save(tmp_path, ct_series(zs, AcquisitionNumber=3 * n + stop, offset=100 * n))
    found = scans(tmp_path)
    assert [scan.shape[0] for scan in found] == [6] * passes
    assert_true_to_position(found[-1], 100 * (passes - 1))


def numbered_twins(folder, numbers):
    slices = ct_series() + ct_series(offset=100)
    for dataset, number in zip(slices, numbers, strict=True):
        dataset.InstanceNumber = number
    return save(folder, slices)


@pytest.mark.parametrize("numbers", [range(1, 9), [1, 3, 5, 7, 2, 4, 6, 8]])
def test_regular_instance_numbers_separate_what_no_tag_does(tmp_path, numbers):
    for scan, offset in zip(scans(numbered_twins(tmp_path, numbers)), (0, 100), strict=True):
        assert_true_to_position(scan, offset)


def test_acquisitions_that_nothing_separates_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"000\.dcm: lies at the same position as 004\.dcm"):
        open_scan(numbered_twins(tmp_path, [1, 8, 3, 5, 2, 4, 6, 7]))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(ORIENTATIONS),
    degrees=st.tuples(*[st.integers(-20, 20)] * 3),
    spacing=st.tuples(*[st.integers(30, 150).map(lambda n: n / 100)] * 2),
    step=st.integers(50, 500).map(lambda n: n / 100),
    order=st.integers(2, 6).flatmap(lambda count: st.permutations(range(count))),
)
def test_geometry_agrees_with_itk(tmp_path_factory, name, degrees, spacing, step, order):
    turn = Rotation.from_euler("xyz", degrees, degrees=True)
    orientation = turn.apply(np.reshape(getattr(synthetic, name), (2, 3))).ravel()
    slices = ct_series(step * np.array(order), orientation, spacing=spacing)
    folder = save(tmp_path_factory.mktemp("series"), slices)
    scan = open_scan(folder)
    assert_true_to_position(scan)

    names = itk.GDCMSeriesFileNames.New(Directory=str(folder)).GetInputFileNames()
    reader = itk.ImageSeriesReader[itk.Image[itk.SS, 3]].New(FileNames=names)
    reader.Update()
    voxels, affine = itk_volume(reader.GetOutput())
    indices = synthetic.positions(scan.shape, np.linalg.inv(affine) @ scan.index_to_lps)
    np.testing.assert_allclose(indices, np.rint(indices), atol=0.01)
    assert np.array_equal(scan.read(), voxels[*np.moveaxis(np.rint(indices).astype(int), -1, 0)])
