"""NIfTI, NRRD and MHA input."""

import gzip
import tracemalloc
from itertools import permutations, product

import itk
import nibabel
import nrrd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spectralzoo.io import reslicing
from spectralzoo.io import scan as scan_module
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.rois import read_rois
from tests.io.synthetic import (
    AFFINE,
    FLIP_XY,
    SHARED,
    assert_true_to_position,
    ct_series,
    hu_at,
    needs_shared,
    positions,
    save,
    save_nifti,
)

VOXELS = np.rint(hu_at(positions((8, 6, 4), AFFINE))).astype(np.int16)


def save_with_itk(path, affine=AFFINE, *, compression=False, dtype=np.int16):
    voxels = np.rint(hu_at(positions((8, 6, 4), affine))).astype(dtype)
    image = itk.image_from_array(np.ascontiguousarray(voxels.T))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection(itk.matrix_from_array(affine[:3, :3] / spacing))
    image.SetOrigin(affine[:3, 3].tolist())
    itk.imwrite(image, str(path), compression=compression)
    return path


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_nifti_in_any_axis_order_and_flip(tmp_path, order):
    for signs in product((1, -1), repeat=3):
        affine = AFFINE[:, [*order, 3]] * [*signs, 1]
        scan = open_scan(save_nifti(tmp_path / "ct.nii.gz", affine=affine))
        assert (*scan.pixel_mm, scan.slice_mm) == pytest.approx((0.5, 0.8, 2.5))
        assert_true_to_position(scan)


@pytest.mark.parametrize("compression", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_an_oblique_volume_written_by_itk(tmp_path, suffix, compression):
    affine = AFFINE[:, [1, 2, 0, 3]]
    affine[:3] = Rotation.from_euler("xyz", [10, -15, 170], degrees=True).as_matrix() @ affine[:3]
    dtype = np.float32 if compression else np.int16
    path = save_with_itk(tmp_path / f"ct{suffix}", affine, compression=compression, dtype=dtype)
    scan = open_scan(path)
    assert (scan.shape, scan.energy, scan.is_dicom) == ((6, 8, 4), None, False)
    assert_true_to_position(scan)


@pytest.mark.parametrize("dtype", [">i2", "<i4", ">i8", "<f4", ">f8"])
def test_nrrd_in_ras_of_any_type(tmp_path, dtype):
    ras = FLIP_XY @ AFFINE
    header = {"space": "RAS", "space directions": ras[:3, :3].T, "space origin": ras[:3, 3]}
    nrrd.write(str(tmp_path / "ct.nrrd"), VOXELS.astype(dtype), header)
    assert_true_to_position(open_scan(tmp_path / "ct.nrrd"))


@pytest.mark.parametrize(
    "form", ["4D", "2D", "skewed", "scaled", "qform only", "metres", "big endian", "NIfTI-2"]
)
def test_forms_of_nifti(tmp_path, form):
    data = {"4D": VOXELS[..., None], "2D": VOXELS[..., 0], "scaled": VOXELS / 1.0}.get(form, VOXELS)
    affine = FLIP_XY @ AFFINE
    affine[0, 1] += 1e-4 * (form == "skewed")
    affine[:3] /= 1000 if form == "metres" else 1
    kind = nibabel.Nifti2Image if form == "NIfTI-2" else nibabel.Nifti1Image
    image = kind(data, affine, kind.header_class(endianness=">" if form == "big endian" else "<"))
    image.set_data_dtype(np.int16)
    image.header.set_xyzt_units("meter" if form == "metres" else "mm")
    if form == "qform only":
        image.set_qform(affine, code=1)
        image.set_sform(np.eye(4), code=0, update_affine=False)
    image.to_filename(tmp_path / "ct.nii")
    scan = open_scan(tmp_path / "ct.nii")
    assert scan.shape == (1 if form == "2D" else 4, 6, 8)
    assert_true_to_position(scan)


PLAIN = np.arange(-1000, 920, 10, dtype="<i2").tobytes()
GZIPPED = gzip.compress(PLAIN)
MHD = "NDims = 3\nDimSize = 8 6 4\nElementType = MET_SHORT\n{}\nElementDataFile = ct.raw\n"
SPACING = "ElementSpacing = 0.8 0.5 2.5\n"
NHDR = (
    "NRRD0004\ntype: short\ndimension: 3\nsizes: 8 6 4\nspacings: 0.8 0.5 2.5\n"
    "endian: little\nencoding: raw\nbyte skip: -1\ndata file: ct.raw\n\n"
)


@pytest.mark.parametrize(
    ("name", "header", "data"),
    [
        ("ct.mhd", MHD.format("ElementSize = 0.8 0.5 2.5"), PLAIN),
        ("ct.mhd", MHD.format(SPACING + "ElementSize = 1 1 1"), PLAIN),
        ("ct.mhd", MHD.format(SPACING + "HeaderSize = -1"), b"a prefix" + PLAIN),
        (
            "ct.mhd",
            MHD.format(f"{SPACING}CompressedData = True\nCompressedDataSize = {len(GZIPPED)}"),
            GZIPPED,
        ),
        ("ct.nhdr", NHDR, b"a prefix" + PLAIN),
    ],
    ids=["size", "spacing and size", "mhd at the end", "gzip", "nhdr at the end"],
)
def test_a_header_beside_its_voxels_is_read_as_by_itk(tmp_path, name, header, data):
    (path := tmp_path / name).write_text(header)
    (tmp_path / "ct.raw").write_bytes(data)
    scan, image = open_scan(path), itk.imread(path)
    np.testing.assert_array_equal(scan.read(), itk.array_from_image(image))
    np.testing.assert_allclose(scan.stored.steps_mm[::-1], image.GetSpacing())
    assert "no orientation" in scan.notes[0]

    (tmp_path / "ct.raw").write_bytes(data[:100])
    with pytest.raises(InputError, match=r"ct\.raw"):
        open_scan(path)


def test_a_nrrd_with_spacings_alone_says_so(tmp_path):
    nrrd.write(str(tmp_path / "ct.nrrd"), VOXELS, {"spacings": [0.8, 0.5, 2.5]})
    scan = open_scan(tmp_path / "ct.nrrd")
    assert (scan.pixel_mm, scan.slice_mm) == ((0.5, 0.8), 2.5)
    assert "no orientation" in scan.notes[0]


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
def test_a_2d_image_says_that_its_thickness_is_assumed(tmp_path, suffix):
    path = tmp_path / f"ct.{suffix}"
    itk.imwrite(itk.image_from_array(np.ascontiguousarray(VOXELS[..., 0])), str(path))
    scan = open_scan(path)
    assert scan.slice_mm == 1
    assert "volumes are for 1 mm" in scan.notes[-1]


def test_a_nifti_without_orientation_says_so(tmp_path):
    nibabel.Nifti1Image(VOXELS, None).to_filename(tmp_path / "ct.nii")
    assert "no orientation" in open_scan(tmp_path / "ct.nii").notes[0]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)], ids=str)
def test_slabs_stream_in_little_memory_whatever_the_stored_order(tmp_path, monkeypatch, order):
    monkeypatch.setattr(scan_module, "_RESLICE_VOXELS", 1 << 16)
    monkeypatch.setattr(reslicing, "_IN_MEMORY_BYTES", 1 << 16)
    voxels = np.random.default_rng(0).integers(-1000, 500, (128, 128, 250), dtype=np.int16)
    scan = open_scan(
        save_nifti(tmp_path / "a.nii", voxels.transpose(order), AFFINE[:, [*order, 3]])
    )
    tracemalloc.start()
    for start, slab in zip(range(0, 250, 4), scan.slabs(4), strict=True):
        assert slab.flags.c_contiguous
        assert np.array_equal(slab, voxels.T[start : start + 4])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < voxels.nbytes / 4


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(VOXELS.max() == VOXELS, np.nan, VOXELS), "stored slice 3 holds NaN or infinite"),
        (np.where(VOXELS.min() == VOXELS, -np.inf, VOXELS), "stored slice 0 holds NaN or infinite"),
        (np.stack([VOXELS, VOXELS], axis=-1), "its size is 8 x 6 x 4 x 2, not that of one volume"),
        (VOXELS.astype(np.uint8), "holds 8-bit values, not Hounsfield"),
        ((VOXELS + 1000) / 2000, "values from .* a normalised image"),
    ],
    ids=["NaN", "infinite", "two volumes", "8 bits", "0 to 1"],
)
def test_unusable_voxels_are_refused_on_opening(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"ct\.nii: {message}"):
        open_scan(save_nifti(tmp_path / "ct.nii", data))


@pytest.mark.parametrize("compression", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_truncated_volume_is_refused_on_opening(tmp_path, suffix, compression):
    suffix += ".gz" if compression and suffix == ".nii" else ""
    path = save_with_itk(tmp_path / f"ct{suffix}", compression=compression)
    data = path.read_bytes()
    for length in (0, 60, len(data) - 20, len(data) - 2):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=rf"ct{suffix}: "):
            open_scan(path)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(["ct.nii", "ct.nii.gz", "ct.nrrd", "ct.mha", "000.dcm"]),
    damage=st.lists(st.tuples(st.floats(0, 0.9), st.integers(0, 255)), min_size=1, max_size=3),
)
@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_read_or_refused_in_one_line(intact, name, damage):
    data = bytearray((intact / name).read_bytes())
    for place, byte in damage:
        data[int(place * len(data))] = byte
    path = intact / f"damaged_{name}"
    path.write_bytes(data)
    try:
        outcome = open_scan(path).read()
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert path.name in outcome
        assert "\n" not in outcome
    else:
        assert np.isfinite(outcome).all()


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = save(tmp_path_factory.mktemp("intact"), ct_series([0], SOPInstanceUID="1.2.5"))
    for suffix in (".nii", ".nii.gz", ".nrrd", ".mha"):
        save_with_itk(folder / f"ct{suffix}")
    return folder


@pytest.mark.parametrize(
    ("shape", "message"),
    [((512, 512, 100_000), "above the limit"), ((1024, 1024, 4000), "truncated")],
)
def test_the_limit_is_checked_on_the_header_alone(tmp_path, shape, message):
    header = nibabel.Nifti2Header()
    header.set_data_shape(shape)
    (tmp_path / "ct.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match=message):
        open_scan(tmp_path / "ct.nii")


@needs_shared
@pytest.mark.parametrize("name", ["abdomen_portal", "chest_contrast"])
def test_a_real_scan_has_the_published_value_in_each_roi(name):
    scan = open_scan(SHARED / "ct_test" / name)
    hu = scan.read()
    rois = [roi for roi in read_rois(SHARED / "ct_test/rois.csv") if roi.columns["scan"] == name]
    assert len(rois) > 10
    plane = positions((1, 512, 512), scan.index_to_lps)[0, ..., :2]
    for roi in rois:
        index = round(np.linalg.solve(scan.index_to_lps, [*roi.centre_mm, 1])[0])
        disc = np.linalg.norm(plane - roi.centre_mm[:2], axis=-1) <= roi.radius_mm
        assert hu[index][disc].mean() == pytest.approx(roi.columns.number("mean_hu"), abs=0.5)


@needs_shared
def test_a_real_scan_is_the_same_as_dicom_and_in_three_other_axis_orders(tmp_path):
    scan = open_scan(SHARED / "ct_test/abdomen_portal")
    hu = scan.read()
    image = nibabel.Nifti1Image(hu.astype(np.int16), FLIP_XY @ scan.index_to_lps)
    for codes in ("RAS", "SPR", "ASL"):
        orientations = (
            nibabel.io_orientation(image.affine),
            nibabel.orientations.axcodes2ornt(codes),
        )
        turned = image.as_reoriented(nibabel.orientations.ornt_transform(*orientations))
        turned.to_filename(tmp_path / "ct.nii")
        other = open_scan(tmp_path / "ct.nii")
        np.testing.assert_allclose(other.index_to_lps, scan.index_to_lps, atol=1e-4)
        assert np.array_equal(other.read(), hu)
