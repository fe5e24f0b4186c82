"""``simulate`` and ``locate``, from a CT of an off-centre ball."""

import json
import shutil
import struct
from dataclasses import fields, replace

import nibabel
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from spectralzoo.physics.helix import Helix
from tests.physics.phantoms import ball_chords, dice, distances, grid_about, rays

SIMULATE, LOCATE = (f"rawdata_nodule_classification/{name}" for name in ("simulate", "locate"))
CENTRE, RADIUS, AXIS = np.array([42.0, -171.0, -95.0]), 10, (12.0, -150.0)
SHAPE = (100, 100, 60)
AFFINE = grid_about([*AXIS, -100], SHAPE, np.diag([1.0, -1.0, 1.0]))
SMALL = {"views_per_turn": 16, "channels": 160, "field_of_view_mm": 120, "photons": 0}


def save(path, voxels, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ affine), path)
    return path


def load(path):
    """(view, row, channel)"""
    return np.asarray(nibabel.load(path).dataobj).T


def helix_of(rawdata):
    stated = json.loads(rawdata.with_suffix(".json").read_text())
    return Helix(**{field.name: stated[field.name] for field in fields(Helix)})


@pytest.fixture
def ct(tmp_path):
    water = np.clip(RADIUS + 0.5 - distances(SHAPE, AFFINE, CENTRE), 0, 1)
    return save(tmp_path / "ball.nii", (1000 * water - 1000).astype(np.int16))


@pytest.fixture
def mask(tmp_path):
    inside = distances(SHAPE, AFFINE, CENTRE) < RADIUS
    return save(tmp_path / "mask.nii.gz", inside.astype(np.uint8))


@pytest.fixture
def rawdata(run_config, ct, tmp_path):
    assert run_config(SIMULATE, input=ct, output_dir=tmp_path / "raw", **SMALL).status == 0
    return tmp_path / "raw/ball/rawdata.nii"


@pytest.fixture
def locate(run_config, mask, tmp_path):
    def run(source, **flags):
        output = tmp_path / f"located_{len(list(tmp_path.iterdir()))}"
        outcome = run_config(
            LOCATE, **{"input": source, "mask": mask, "output_dir": output} | flags
        )
        assert outcome.status == 0, outcome.stderr
        (case,) = output.glob("[!.]*")
        arrays = (load(case / f"lesion_{name}.nii.gz") for name in ("rawdata", "mask"))
        return *arrays, json.loads((case / "summary.json").read_text())

    return run


def write_ct_pd(folder, views, helix, shifts=None, explicit=False, **attributes):
    """One file for each view, from the format's table of tags, under names in no order."""
    folder.mkdir()
    arc = 2 * np.arcsin(helix.field_of_view_mm / 2 / helix.source_mm) * helix.detector_mm
    for number, view in enumerate(views):
        file = Dataset()
        file.SOPClassUID, file.SOPInstanceUID = uid.RawDataStorage, uid.generate_uid()
        file.InstanceNumber, file.RescaleSlope, file.RescaleIntercept = number + 1, 1e-5, -0.1
        file.update(attributes)
        file.set_pixel_data(np.rint((view.T + 0.1) / 1e-5).astype("<u2"), "MONOCHROME2", 16)
        angle = (helix.first_angle + 2 * np.pi * number / helix.views_per_turn) % (2 * np.pi)
        shift = (0, 0, 0) if shifts is None else shifts[number]
        for tag, values in {
            0x70291002: [arc / helix.channels],
            0x70291006: [helix.row_mm * helix.detector_mm / helix.source_mm],
            0x70311001: [angle],
            0x70311002: [helix.first_z_mm + number * helix.feed_mm],
            0x70311003: [helix.source_mm],
            0x70311031: [helix.detector_mm],
            0x70311033: [(helix.channels + 1) / 2, (helix.rows + 1) / 2],
            **{0x7033100B + index: [value] for index, value in enumerate(shift)},
        }.items():
            bare = struct.pack(f"<{len(values)}f", *values)
            file.add_new(tag, *(("FL", [*map(float, values)]) if explicit else ("UN", bare)))
        file.file_meta = FileMetaDataset()
        syntax = uid.ExplicitVRLittleEndian if explicit else uid.ImplicitVRLittleEndian
        file.file_meta.TransferSyntaxUID = syntax
        file.save_as(folder / f"{number * 37 % 101}.dcm", enforce_file_format=True)
    (folder / "Thumbs.db").write_bytes(b"\0" * 200)
    return folder


@pytest.mark.parametrize("direction", ["in", "out"])
def test_the_located_mask_is_the_balls_shadow(run_config, locate, ct, tmp_path, direction):
    flags = {"views_per_turn": 16, "photons": 0, "table_direction": direction}
    assert run_config(SIMULATE, input=ct, output_dir=tmp_path / "raw", **flags).status == 0
    path = tmp_path / "raw/ball/rawdata.nii"
    helix, whole = helix_of(path), load(path)
    assert isinstance(nibabel.load(path), nibabel.Nifti2Image)
    assert nibabel.load(path).shape == (672, 64, helix.views)
    assert (helix.axis_x_mm, helix.axis_y_mm) == pytest.approx(AXIS)
    assert whole.max() == pytest.approx(0.02 * 2 * RADIUS, rel=0.01)

    views, shadow, summary = locate(path)
    run = slice(summary["first_view"], summary["last_view"] + 1)
    exact = ball_chords(*rays(helix, range(helix.views)), CENTRE, RADIUS) > 0
    np.testing.assert_array_equal(views, whole[run])
    assert exact[run].sum() == exact.sum()
    assert len(views) < len(whole)
    assert dice(shadow > 0, exact[run]) >= 0.95


def test_simulating_with_a_mask_keeps_the_same_views(
    run_config, locate, rawdata, ct, mask, tmp_path
):
    run_config(SIMULATE, input=ct, mask=mask, output_dir=tmp_path / "near", **SMALL)
    near = tmp_path / "near/ball"
    assert len(load(near / "rawdata.nii")) < len(load(rawdata))
    (views, shadow, summary), expected = locate(near), locate(rawdata)
    np.testing.assert_allclose(views, expected[0], atol=1e-5)
    np.testing.assert_array_equal(shadow, expected[1])
    assert summary["notes"] == []


@pytest.mark.parametrize("explicit", [False, True])
def test_dicom_ct_pd_gives_the_same_as_our_format(locate, rawdata, tmp_path, explicit):
    folder = write_ct_pd(tmp_path / "pd", load(rawdata), helix_of(rawdata), explicit=explicit)
    (views, shadow, summary), expected = locate(folder), locate(rawdata)
    np.testing.assert_allclose(views, expected[0], atol=1e-5)
    assert dice(shadow > 0, expected[1] > 0) > 0.9995
    assert summary["first_view"] == expected[2]["first_view"]


def test_a_cropped_mask_does_not_show_the_axis(run_config, locate, rawdata, tmp_path):
    folder = write_ct_pd(tmp_path / "pd", load(rawdata), helix_of(rawdata))
    shape = (24, 24, 24)
    affine = grid_about(CENTRE, shape, np.eye(3))
    inside = distances(shape, affine, CENTRE) < RADIUS
    crop = save(tmp_path / "crop.nii", inside.astype(np.uint8), affine)
    refusal = run_config(LOCATE, input=folder, mask=crop, output_dir=tmp_path / "out").error
    assert "add --axis_mm" in refusal
    views, shadow, _ = locate(folder, mask=crop, axis_mm="12,-150")
    assert dice(shadow > 0, views > 0.05) >= 0.9


def test_a_flying_focal_spot_and_the_patients_position_are_followed(locate, tmp_path):
    helix = Helix(views_per_turn=8, channels=200, field_of_view_mm=150).covering(-105, -85)
    shifts = np.resize([[0.01, 3, -5], [-0.01, -3, 5]], (helix.views, 3))
    in_scanner = (CENTRE - [5, -160, 0]) * [-1, -1, 1]
    exact = 0.02 * ball_chords(*rays(helix, range(helix.views), shifts), in_scanner, RADIUS)
    folder = write_ct_pd(tmp_path / "pd", exact, helix, shifts, PatientPosition="FFS")
    views, shadow, _ = locate(folder, axis_mm="5,-160")
    assert dice(shadow > 0, views > 1e-3) >= 0.95


def test_a_table_is_a_cohort_in_which_one_case_may_fail(run_config, ct, mask, tmp_path):
    (tmp_path / "ct.csv").write_text("Image;Mask\nball.nii;mask.nii.gz\ngone.nii;mask.nii.gz\n")
    outcome = run_config(SIMULATE, input=tmp_path / "ct.csv", output_dir=tmp_path / "raw", **SMALL)
    assert "1 of 2 cases failed" in outcome.error
    (case,) = (tmp_path / "raw").glob("ball*")
    table = tmp_path / "raw.csv"
    table.write_text(f"rawdata,mask\nraw/{case.name},mask.nii.gz\nraw/{case.name},ball.nii\n")
    outcome = run_config(LOCATE, input=table, output_dir=tmp_path / "located")
    assert "1 of 2 cases failed" in outcome.error
    assert "negative values" in outcome.error
    assert len(list(tmp_path.glob("located/*/lesion_mask.nii.gz"))) == 1


def test_bad_masks_are_refused(run_config, rawdata, ct, tmp_path):
    ones, output = np.ones((3, 3, 3), np.uint8), tmp_path / "out"
    masks = {
        save(tmp_path / "empty.nii", 0 * ones): "the mask is empty",
        save(
            tmp_path / "far.nii", ones, grid_about([*AXIS, 0], (3, 3, 3), np.eye(3))
        ): "outside the",
        save(
            tmp_path / "wide.nii", ones, grid_about([300, 0, -99], (3, 3, 3), np.eye(3))
        ): "outside",
    }
    for path, complaint in masks.items():
        assert complaint in run_config(LOCATE, input=rawdata, mask=path, output_dir=output).error
        assert complaint in run_config(SIMULATE, input=ct, mask=path, output_dir=output).error
    assert "--mask is missing" in run_config(LOCATE, input=rawdata, output_dir=output).error
    assert not list(output.glob("[!.]*"))


def test_damaged_raw_data_is_refused(run_config, rawdata, mask, tmp_path):
    def refusal(source=rawdata):
        return run_config(LOCATE, input=source, mask=mask, output_dir=tmp_path / "out").error

    folder = write_ct_pd(tmp_path / "pd", load(rawdata)[:9], helix_of(rawdata))
    shutil.move(folder / "37.dcm", tmp_path)
    assert "views are missing" in refusal(folder)
    (folder / "37.dcm").write_bytes((tmp_path / "37.dcm").read_bytes()[:-10])
    assert "37.dcm: the file is truncated" in refusal(folder)
    tag = struct.pack("<2H", 0x7031, 0x1001)
    bare = (tmp_path / "37.dcm").read_bytes().replace(tag, struct.pack("<2H", 0x7031, 0x1000))
    (folder / "37.dcm").write_bytes(bare)
    assert "geometry is missing, in tag (7031,1001)" in refusal(folder)

    rawdata.write_bytes(rawdata.read_bytes()[:-10])
    assert "rawdata.nii: the file is truncated" in refusal()
    geometry, stated = rawdata.with_suffix(".json"), vars(helix_of(rawdata))
    geometry.write_text(json.dumps(vars(replace(helix_of(rawdata), rows=32))))
    assert "its geometry states" in refusal()
    geometry.write_text(json.dumps(stated | {"pitch": "fast"}))
    assert "pitch must be a number" in refusal()
    geometry.write_text(json.dumps({key: stated[key] for key in stated.keys() - {"pitch"}}))
    assert "lacks pitch" in refusal()
    geometry.unlink()
    assert "geometry is missing; put rawdata.json beside it" in refusal()


@pytest.mark.parametrize(
    ("flag", "value"), [("table_direction", "up"), ("views_per_turn", 0), ("photons", -5)]
)
def test_impossible_flags_are_refused(run_config, ct, tmp_path, flag, value):
    outcome = run_config(SIMULATE, input=ct, output_dir=tmp_path / "out", **{flag: value})
    assert outcome.error.startswith(f"error: --{flag} ")
