"""The inference command of both single-energy bundles, on one scan, with the shipped weights."""

import hashlib
import json
import shutil
import subprocess
import sys
from unittest import mock

import nibabel as nib
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image
from scipy import ndimage

from spectralzoo.cli import main as spectralzoo
from spectralzoo.io.discovery import open_scan
from tests.conftest import ROOT
from tests.io.synthetic import ct_series, save

BUNDLES = ("mmdx_decomposition", "dect_generation")
DECOMPOSE = "mmdx_decomposition/inference"
MATERIALS = ("air", "adipose", "muscle", "bone", "iodine")


def read_case(folder, names=MATERIALS):
    maps = np.stack([nib.load(folder / f"{name}.nii.gz").get_fdata() for name in names])
    return maps, json.loads((folder / "summary.json").read_text())


def assert_fractions_give_the_scan_back(folder, hu):
    fractions, summary = read_case(folder)
    assert fractions.min() >= 0
    assert np.abs(fractions.sum(axis=0) - 1).max() <= 0.001
    explained = np.tensordot([summary["basis"][name]["hu"][0] for name in MATERIALS], fractions, 1)
    error = ndimage.gaussian_filter(explained.clip(-950, 900) - hu.clip(-950, 900), (2, 2, 0))
    assert (np.abs(error) <= 25).mean(axis=(0, 1)).min() >= 0.98


def test_a_scan_gives_maps_a_summary_and_a_preview(run_config, torso, tmp_path):
    outcome = run_config(DECOMPOSE, input=torso, output_dir=tmp_path / "out")

    assert (outcome.status, outcome.stderr) == (0, "")
    assert "3/3" in outcome.stdout
    assert "120 kVp is assumed" in outcome.stdout
    case, scan = tmp_path / "out/torso", nib.load(torso)
    assert_fractions_give_the_scan_back(case, scan.get_fdata())
    assert nib.load(case / "bone.nii.gz").affine == pytest.approx(scan.affine)
    assert "estimate" in Image.open(case / "preview.png").info["Description"]

    _, summary = read_case(case)
    weights = (ROOT / "bundles/mmdx_decomposition/models/model.pt").read_bytes()
    assert summary["weights_sha256"] == hashlib.sha256(weights).hexdigest()
    assert (summary["format_version"], summary["bundle"]["name"]) == (1, "mmdx_decomposition")
    assert (summary["spectral_source"], summary["kvp_assumed"]) == ("estimated", True)
    assert "all lean tissue" in " ".join(summary["caveats"])
    assert sum(summary["volumes_ml"].values()) == pytest.approx(summary["body_ml"], rel=1e-4)


def test_real_slices_are_given_back_with_their_table_and_blankets(
    run_config, shared_data, tmp_path
):
    series = tmp_path / "series"
    series.mkdir()
    for path in sorted((shared_data / "ct_test/chest_contrast").iterdir())[40:43]:
        shutil.copy(path, series)

    assert run_config(DECOMPOSE, input=series, output_dir=tmp_path / "out").status == 0

    assert_fractions_give_the_scan_back(tmp_path / "out/series", open_scan(series).read().T)
    assert read_case(tmp_path / "out/series")[1]["kvp_assumed"] is False


def test_axis_order_and_flips_do_not_change_the_result(run_config, torso, tmp_path):
    turned = tmp_path / "turned.nii.gz"
    nib.save(nib.load(torso).as_reoriented([[2, -1], [0, -1], [1, -1]]), turned)
    for scan in (torso, turned):
        run_config(DECOMPOSE, input=scan, output_dir=tmp_path / "out")
    for name in MATERIALS:
        first, second = (
            nib.as_closest_canonical(nib.load(tmp_path / f"out/{case}/{name}.nii.gz")).get_fdata()
            for case in ("torso", "turned")
        )
        np.testing.assert_array_equal(first, second)


def test_a_chosen_series_goes_back_as_dicom_and_replaces_its_nifti(run_config, torso, tmp_path):
    hu = nib.load(torso).get_fdata()[..., 1].T
    for number, kvp in [(2, 120), (3, 100)]:
        save(tmp_path / "study", ct_series(hu=hu, spacing=(4, 4), SeriesNumber=number, KVP=kvp))
    flags = {"input": tmp_path / "study", "output_dir": tmp_path / "out", "series": 3}
    run_config(DECOMPOSE, **flags)
    (case,) = tmp_path.glob("out/*/")
    (muscle,), summary = read_case(case, ["muscle"])

    assert run_config(DECOMPOSE, **flags, output_format="dicom").status == 0

    assert summary["kvp"] == 100
    assert not list(case.glob("*.nii.gz"))
    assert {path.name for path in case.glob("dicom_viewer/*")} == set(MATERIALS)
    (written,) = map(pydicom.dcmread, case.glob("dicom/muscle/*.dcm"))
    assert "estimate" in written.SeriesDescription.lower()
    np.testing.assert_allclose(written.pixel_array, muscle.T, atol=1e-4)


def test_metal_is_counted_apart_from_bone(run_config, torso, tmp_path):
    scan = nib.load(torso)
    hu = scan.get_fdata()
    hu[46:50, 46:50] = 8000
    nib.save(nib.Nifti1Image(hu.astype(np.int16), scan.affine), torso)

    run_config(DECOMPOSE, input=torso, output_dir=tmp_path / "out")

    fractions, summary = read_case(tmp_path / "out/torso")
    assert np.abs(fractions.sum(axis=0) - 1).max() <= 0.001
    assert summary["outside_basis"]["voxels"] == 4 * 4 * 3
    counted_ml = sum(summary["volumes_ml"].values()) + summary["outside_basis"]["ml"]
    assert counted_ml == pytest.approx(summary["body_ml"], rel=1e-4)


@pytest.mark.parametrize("kvp", [80, 140])
def test_a_generated_pair_blends_back_to_the_scan(run_config, torso, tmp_path, kvp):
    run_config("dect_generation/inference", input=torso, output_dir=tmp_path / "out", kvp=kvp)

    (low, high), summary = read_case(tmp_path / "out/torso", ("low", "high"))
    weight, hu = summary["low_weight"], nib.load(torso).get_fdata()
    rounding_hu = (abs(weight) + abs(1 - weight)) / 2
    assert np.abs(weight * low + (1 - weight) * high - hu).max() <= rounding_hu + 0.01
    assert (low - high)[hu > 200].mean() > 20
    assert (summary["kvp"], summary["kvp_assumed"]) == (kvp, False)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"input": "no such #scan"}, "no such #scan: No such file"),
        ({"kpv": 100}, "--kpv; did you mean --kvp?"),
        ({"kvp": 12}, "--kvp"),
        ({"precision": "fp8"}, "--precision"),
        ({"preset": "huge"}, "huge"),
        ({"batch_size": 0}, "--batch_size"),
        ({"output_format": "png"}, "--output_format png"),
        ({"output_format": "dicom"}, "is not DICOM"),
        ({"output_dir": __file__}, "is a file"),
        ({"weights": "absent.pt"}, "absent.pt"),
        ({"weights": __file__}, "does not hold weights"),
        ({"weights": ROOT / "bundles/dect_generation/models/model.pt"}, "does not hold weights"),
    ],
)
def test_bad_input_gives_one_line_and_no_case(run_config, torso, tmp_path, flags, expected):
    outcome = run_config(DECOMPOSE, **{"input": torso, "output_dir": tmp_path / "out", **flags})
    assert expected in outcome.error
    assert not list(tmp_path.glob("out/*/"))


def test_a_real_process_exits_with_status_2_and_adds_one_line_to_monais_notice(tmp_path):
    config = ROOT / "bundles/mmdx_decomposition/configs/inference.json"
    flags = ["--config_file", config, "--input", "20240101", "--output_dir", "out"]
    command = [sys.executable, "-m", "monai.bundle", "run", *flags]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert process.returncode == 2
    # MONAI warns that configs are code before it reads ours.
    (line,) = (line for line in process.stderr.splitlines() if "parsing config_file" not in line)
    assert line.startswith(f"error: {tmp_path / '20240101'}: No such file")


def test_an_exported_bundle_runs_on_its_own_weights_even_from_a_gpu(run_config, torso, tmp_path):
    spectralzoo(["export", "dect_generation", str(tmp_path / "copy #1")])
    bundle = tmp_path / "copy #1/dect_generation"
    weights = bundle / "models/model.pt"
    with mock.patch("torch.serialization.location_tag", return_value="cuda:7"):
        torch.save(torch.load(weights), weights)
    assert b"cuda:7" in weights.read_bytes()

    # fire would cut this one path at the #, before any config is read.
    config = repr(str(bundle / "configs/inference.json"))
    run_config(bundle, config_file=config, input=torso, output_dir=tmp_path / "out")

    _, summary = read_case(tmp_path / "out/torso", ["low"])
    assert summary["weights_sha256"] == hashlib.sha256(weights.read_bytes()).hexdigest()


def test_the_standard_components_can_be_replaced(run_config, torso, tmp_path):
    layer = {"in_channels": 1, "out_channels": 2, "kernel_size": 1, "bias": False}
    torch.save({"weight": torch.full((2, 1, 1, 1), 2.0)}, tmp_path / "layer.pt")
    run_config(
        "dect_generation/inference",
        "--evaluator#prepare_batch",
        "$monai.engines.default_prepare_batch",
        input=torso,
        output_dir=tmp_path / "out",
        preprocessing={"_target_": "ShiftIntensityd", "keys": "image", "offset": 100},
        network_def={"_target_": "torch.nn.Conv2d", **layer},
        weights=tmp_path / "layer.pt",
        inferer={
            "_target_": "SlidingWindowInferer",
            "roi_size": 48,
            "sw_batch_size": 4,
            "overlap": 0,
        },
        postprocessing={"_target_": "ThresholdIntensityd", "keys": "pred", "threshold": 0},
        batch_size=2,
    )
    (low, _), _ = read_case(tmp_path / "out/torso", ("low", "high"))
    np.testing.assert_array_equal(low, 2 * (nib.load(torso).get_fdata() + 100).clip(min=0))
