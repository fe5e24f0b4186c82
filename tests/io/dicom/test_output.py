"""Parametric Maps and derived images, judged by dciodvfy and dcmqi."""

import shutil
import subprocess
import sysconfig

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest

from spectralzoo.io.dicom import parametric_maps
from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.maps import MapSpec, open_writer
from tests.io import synthetic
from tests.io.synthetic import assert_true_to_position, ct_series, enhanced, save

SPECS = [
    MapSpec("bone", "fraction", "Volume fraction of bone", estimated=True),
    MapSpec("low", "HU", "Generated image at 100 kVp", estimated=True, parametric=False),
]
TYPE_2 = ["PatientName", "PatientID", "PatientSex", "StudyID", "StudyDate", "SliceThickness"]
DCMQI = shutil.which("paramap2itkimage", path=sysconfig.get_path("scripts"))


def fraction_of(hu):
    return (hu + 500) / 333


def write(source, folder, output_format="dicom"):
    scan = open_scan(source)
    with open_writer(output_format, scan, folder, SPECS) as writer:
        for slab in scan.slabs(3):
            writer.write(np.stack([fraction_of(slab), slab + 50]))
    return folder


def read(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


def rescaled(dataset):
    return dataset.pixel_array * dataset.RescaleSlope + dataset.RescaleIntercept


def badly_anonymised():
    with pydicom.config.disable_value_validation():
        return ct_series(
            PatientBirthDate="ANON",
            PatientSex="U",
            StudyID="x" * 30,
            StudyTime="10:15:00",
            FrameOfReferenceUID=None,
            PatientIdentityRemoved="YES",
        )


SOURCES = {
    "tidy": ct_series,
    "without type 2": lambda: ct_series(**dict.fromkeys(TYPE_2)),
    "badly anonymised": badly_anonymised,
    "lossy": lambda: ct_series(LossyImageCompression="01"),
    "latin-1": lambda: ct_series(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë"),
    "one slice": lambda: ct_series([0], SliceThickness=None),
    "tilted": lambda: ct_series(orientation=synthetic.TILTED, direction=(0, 0, 1)),
    "enhanced": lambda: [enhanced(ct_series([5, 2.5, 0]))],
}


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("source", SOURCES)
def test_dciodvfy_finds_no_error(tmp_path, source):
    out = write(save(tmp_path / "in", SOURCES[source]()), tmp_path / "out")

    def errors(series, kind):
        path = out / series / "00001.dcm"
        report = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
        assert kind in report.splitlines()
        return [line for line in report.splitlines() if "Error" in line]

    assert errors("dicom/bone", "ParametricMap") == []
    assert errors("dicom_viewer/bone", "CTImage") == []
    # SyntheticData entered the standard after the dciodvfy of Debian 12 was built.
    unknown = "not a recognized standard attribute - (0x0008,0x001c)"
    assert [line for line in errors("dicom/low", "CTImage") if unknown not in line] == []


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("unit", ["HU", "mg/mL"])
def test_derived_maps_are_valid_and_read_back(tmp_path, unit):
    scan, spec = open_scan(save(tmp_path / "in", ct_series())), MapSpec("x", unit, "x", False)
    values = 20 * fraction_of(scan.read())
    with open_writer("dicom", scan, tmp_path, [spec]) as writer:
        writer.write(values[None])
    for form in ("dicom", "dicom_viewer"):
        command = ["dciodvfy", tmp_path / form / "x/00001.dcm"]
        assert "Error" not in subprocess.run(command, capture_output=True, text=True).stderr
    images = [rescaled(image) for image in read(tmp_path / "dicom_viewer/x")]
    assert np.array(images) == pytest.approx(values, abs=spec.step)


@pytest.mark.skipif(not DCMQI, reason="dcmqi is not installed")
@pytest.mark.parametrize("orientation", ["AXIAL", "PRONE", "FEET_FIRST", "CORONAL"])
def test_dcmqi_reads_back_the_nifti_output(tmp_path, orientation):
    source = save(tmp_path / "in", ct_series([5, 0, 7.5, 2.5], getattr(synthetic, orientation)))
    path = write(source, tmp_path / "out") / "dicom/bone/00001.dcm"
    nifti = nibabel.load(write(source, tmp_path / "out", "nifti") / "bone.nii.gz")
    command = [DCMQI, "--inputDICOM", path, "--outputDirectory", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    voxels, header = nrrd.read(str(tmp_path / "pmap.nrrd"))
    assert np.ptp(voxels) > 0
    np.testing.assert_allclose(voxels, nifti.get_fdata(), atol=2**-15)
    placed = np.c_[header["space directions"].T, header["space origin"]]
    np.testing.assert_allclose(placed, (synthetic.FLIP_XY @ nifti.affine)[:3], atol=1e-4)


@pytest.mark.parametrize("orientation", ["AXIAL", "PRONE", "TILTED"])
def test_every_frame_lies_on_its_source_slice_and_refers_to_it(tmp_path, orientation):
    sources = ct_series(orientation=getattr(synthetic, orientation), direction=(0, 0, 1))
    out = write(save(tmp_path / "in", sources[::-1]), tmp_path / "out")
    (floats,) = read(out / "dicom/bone")
    frames = zip(floats.PerFrameFunctionalGroupsSequence, floats.pixel_array, strict=True)
    images = read(out / "dicom_viewer/bone")
    for source, (groups, pixels), image in zip(sources, frames, images, strict=True):
        expected = fraction_of(rescaled(source))
        np.testing.assert_allclose(pixels, expected, atol=1e-7)
        np.testing.assert_allclose(rescaled(image), expected, atol=image.RescaleSlope / 2)
        for placed in (groups.PlanePositionSequence[0], image):
            assert placed.ImagePositionPatient == source.ImagePositionPatient
        for derived in (groups.DerivationImageSequence[0], image):
            assert derived.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID


def test_slices_on_which_a_map_is_zero_are_written(tmp_path):
    scan = open_scan(save(tmp_path / "in", ct_series()))
    values = np.zeros((1, *scan.shape), dtype=np.float32)
    values[0, 1] = 1
    with open_writer("dicom", scan, tmp_path, SPECS[:1]) as writer:
        writer.write(values)
    assert np.array_equal(read(tmp_path / "dicom/bone")[0].pixel_array, values[0])
    assert np.array_equal(
        [rescaled(image) for image in read(tmp_path / "dicom_viewer/bone")], values[0]
    )


def test_each_series_declares_its_unit_its_study_and_that_it_is_an_estimate(tmp_path):
    out = write(save(tmp_path / "in", SOURCES["latin-1"]()), tmp_path / "out")
    floats, viewer, low = (
        read(out / s)[0] for s in ("dicom/bone", "dicom_viewer/bone", "dicom/low")
    )
    units = [
        holder.RealWorldValueMappingSequence[0].MeasurementUnitsCodeSequence[0].CodeValue
        for holder in (floats.SharedFunctionalGroupsSequence[0], viewer, low)
    ]
    assert units == ["1", "1", "[hnsf'U]"]
    assert (viewer.RescaleType, low.RescaleType) == ("FRACTION", "HU")
    for dataset in (floats, viewer, low):
        assert "estimate" in dataset.SeriesDescription
        assert dataset.PatientName == "Müller^Zoë"
        assert (dataset.StudyInstanceUID, dataset.FrameOfReferenceUID) == ("1.2.3", "1.2.4")
    assert (low.ImageType[:2], low.SyntheticData) == (["DERIVED", "SECONDARY"], "YES")
    assert "MultienergyCTAcquisition" not in low
    assert not (out / "dicom_viewer/low").exists()


def test_a_study_whose_uid_breaks_the_rules_is_still_joined(tmp_path):
    with pydicom.config.disable_value_validation():
        out = write(save(tmp_path / "in", ct_series(StudyInstanceUID="1.02.3")), tmp_path / "out")
        assert {pydicom.dcmread(p).StudyInstanceUID for p in out.rglob("*.dcm")} == {"1.02.3"}


def test_a_map_of_a_lossy_source_says_so(tmp_path):
    out = write(save(tmp_path / "in", SOURCES["lossy"]()), tmp_path / "out")
    assert {pydicom.dcmread(path).LossyImageCompression for path in out.rglob("*.dcm")} == {"01"}


@pytest.mark.parametrize("source", ["tilted", "enhanced"])
def test_generated_images_read_back_as_a_scan_but_are_skipped_in_a_tree(tmp_path, source):
    out = write(save(tmp_path / "in", SOURCES[source]()), tmp_path / "out")
    assert_true_to_position(open_scan(out / "dicom/low"), offset=50)
    assert [case.source for case in find_cases(tmp_path).cases] == [tmp_path / "in"]


def test_uids_repeat_with_the_result_and_change_with_one_late_voxel(tmp_path):
    scan = open_scan(save(tmp_path / "in", ct_series()))

    def run(name, last_voxel):
        values = np.zeros((2, *scan.shape), dtype=np.float32)
        values[:, -1, -1, -1] = last_voxel
        with open_writer("dicom", scan, tmp_path / name, SPECS) as writer:
            writer.write(values)
        return sorted((tmp_path / name).rglob("*.dcm"))

    first, again, other = run("first", 0), run("again", 0), run("other", 1)
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in again]
    datasets = [pydicom.dcmread(path) for path in first + other]
    assert len({dataset.SOPInstanceUID for dataset in datasets}) == 18
    assert len({dataset.SeriesInstanceUID for dataset in datasets}) == 6
    assert all(d.file_meta.MediaStorageSOPInstanceUID == d.SOPInstanceUID for d in datasets)


def test_a_map_too_large_for_one_instance_is_spread_over_several(tmp_path, monkeypatch):
    monkeypatch.setattr(parametric_maps, "MAX_PIXEL_BYTES", 3 * 6 * 8 * 4)
    sources = ct_series(range(5))
    parts = read(write(save(tmp_path / "in", sources), tmp_path / "out") / "dicom/bone")
    assert [part.NumberOfFrames for part in parts] == [3, 2]
    last = parts[1].PerFrameFunctionalGroupsSequence[1].PlanePositionSequence[0]
    assert last.ImagePositionPatient == sources[4].ImagePositionPatient
    np.testing.assert_allclose(
        parts[1].pixel_array[1], fraction_of(rescaled(sources[4])), atol=1e-7
    )
