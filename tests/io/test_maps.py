"""Maps as NIfTI, on the input's own grid."""

import errno
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import itk
import nibabel
import numpy as np
import pytest

from spectralzoo.io import maps
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.maps import MapSpec, check_format, open_writer
from tests.io import synthetic
from tests.io.synthetic import AFFINE, FLIP_XY, ct_series, itk_volume, save, save_nifti

BONE = MapSpec("bone", "fraction", "Volume fraction of bone", estimated=True)
LOW = MapSpec("low", "HU", "Image at 100 kVp", estimated=False)


@pytest.fixture
def scan(tmp_path):
    return open_scan(save(tmp_path / "in", ct_series()))


def write_back(scan, folder, size=3):
    with open_writer("nifti", scan, folder, [BONE, LOW]) as writer:
        for slab in scan.slabs(size):
            both = np.stack([(slab + 1000) / 1000, slab])
            writer.write(both)
            both[:] = 0  # The caller may reuse its buffer.
    return folder / "bone.nii.gz", folder / "low.nii.gz"


def write_values(scan, folder, specs, values, output_format="nifti"):
    with open_writer(output_format, scan, folder, specs) as writer:
        writer.write(np.asarray(values, dtype=np.float32))


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)], ids=str)
def test_maps_have_the_voxel_order_and_affine_of_the_input(tmp_path, monkeypatch, order, signs):
    monkeypatch.setattr(maps, "_RESLICE_VOXELS", 150)
    source = save_nifti(tmp_path / "ct.nii", affine=AFFINE[:, [*order, 3]] * [*signs, 1])
    bone, low = map(nibabel.load, write_back(open_scan(source), tmp_path))
    original = nibabel.load(source)
    assert np.array_equal(low.affine, original.affine)
    assert np.array_equal(low.get_fdata(), original.get_fdata())
    np.testing.assert_allclose(bone.get_fdata(), (original.get_fdata() + 1000) / 1000, atol=5e-5)


@pytest.mark.parametrize("orientation", ["AXIAL", "PRONE", "SAGITTAL"])
def test_itk_finds_each_value_at_its_patient_position(tmp_path, orientation):
    slices = ct_series(orientation=getattr(synthetic, orientation), shape=(65, 97))
    _, low = write_back(open_scan(save(tmp_path / "in", slices)), tmp_path)
    voxels, affine = itk_volume(itk.imread(str(low)))
    assert voxels.shape == (97, 65, 4)
    expected = synthetic.hu_at(synthetic.positions(voxels.shape, affine))
    np.testing.assert_allclose(voxels, expected, atol=0.51)


def test_tilt_is_exact_in_the_sform_and_nearest_in_the_qform(tmp_path):
    slices = ct_series(orientation=synthetic.TILTED, direction=(0, 0, 1))
    _, low = write_back(open_scan(save(tmp_path / "in", slices)), tmp_path)
    image = nibabel.load(low)
    expected = synthetic.hu_at(synthetic.positions(image.shape, FLIP_XY @ image.get_sform()))
    np.testing.assert_allclose(image.get_fdata(), expected, atol=0.51)
    voxels, affine = itk_volume(itk.imread(str(low)))
    assert np.array_equal(voxels, image.get_fdata())
    np.testing.assert_allclose(affine, FLIP_XY @ image.get_qform(), atol=1e-4)
    assert np.arccos(affine[2, 2] / 2.5) == pytest.approx(0.35 / 2, abs=1e-3)


def test_maps_of_a_nifti_without_orientation_lie_on_it_in_both_readers(tmp_path):
    image = nibabel.Nifti1Image(nibabel.load(save_nifti(tmp_path / "ct.nii")).get_fdata(), None)
    image.header.set_zooms((0.8, 0.5, 2.5))
    image.to_filename(source := tmp_path / "bare.nii")
    _, low = write_back(open_scan(source), tmp_path)
    assert np.array_equal(nibabel.load(low).get_fdata(), image.get_fdata())
    np.testing.assert_allclose(nibabel.load(low).affine, nibabel.load(source).affine)
    np.testing.assert_allclose(*(itk_volume(itk.imread(str(path)))[1] for path in (low, source)))


def test_the_ends_of_each_range_read_back_exactly(tmp_path, scan):
    fractions = np.linspace(-1e-6, 1 + 1e-6, 192).reshape(scan.shape)
    hu = np.linspace(-3000, 40_000, 192).reshape(scan.shape)
    write_values(scan, tmp_path, [BONE, LOW], [fractions, hu])
    bone = tmp_path / "bone.nii.gz"
    for values in (nibabel.load(bone).get_fdata(), itk_volume(itk.imread(str(bone)))[0]):
        assert (values.min(), values.max()) == (0, 1)
    low = nibabel.load(tmp_path / "low.nii.gz").get_fdata().T
    np.testing.assert_allclose(low, np.minimum(hu, 32767), atol=0.5)


def test_bytes_repeat_and_the_header_tells_an_estimate(tmp_path, scan):
    bone, low = write_back(scan, tmp_path / "a", size=1)
    again, _ = write_back(scan, tmp_path / "b", size=4)
    assert bone.read_bytes() == again.read_bytes()
    assert bone.read_bytes()[4:8] == bytes(4)  # gzip's time stamp
    assert b"estimate" in nibabel.load(bone).header["descrip"].item()
    assert b"estimate" not in nibabel.load(low).header["descrip"].item()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("shape", [(6, 8), (400, 400)], ids=["on closing", "in the thread"])
@pytest.mark.parametrize(
    ("output_format", "name"), [("nifti", "bone.nii.gz"), ("dicom", "dicom/bone/00001.dcm")]
)
def test_a_full_disk_reaches_the_caller(tmp_path, shape, output_format, name):
    scan = open_scan(save(tmp_path / "in", ct_series(shape=shape, spacing=(0.1, 0.1))))
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).symlink_to("/dev/full")
    noise = np.random.default_rng(0).random((1, *scan.shape))
    with pytest.raises(OSError, match="No space") as raised:
        write_values(scan, tmp_path, [BONE], noise, output_format)
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((1, 3, 6, 8)), "3 slices for a scan of 4"),
        (np.zeros((1, 5, 6, 8)), "5 slices for a scan of 4"),
        (np.zeros((1, 4, 8, 6)), r"shape \(1, slices, 6, 8\)"),
        (np.full((1, 4, 6, 8), np.nan), "NaN"),
    ],
)
def test_wrong_slabs_never_pass_for_a_finished_map(tmp_path, scan, values, message):
    with pytest.raises(ValueError, match=message):
        write_values(scan, tmp_path, [BONE], values)


def test_formats_that_cannot_be_written_are_refused(tmp_path, scan):
    with pytest.raises(InputError, match="png is unknown; use nifti or dicom"):
        check_format("png", scan)
    with pytest.raises(InputError, match=r"ct\.nii: is not DICOM"):
        check_format("dicom", open_scan(save_nifti(tmp_path / "ct.nii")))


def test_reading_and_nifti_output_import_nothing_heavy():
    code = "import sys, spectralzoo.io.discovery, spectralzoo.io.maps; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"highdicom", "itk", "torch", "monai", "pandas", "openpyxl"}.isdisjoint(modules)
