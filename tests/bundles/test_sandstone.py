"""The commands of the sandstone bundle."""

import csv
import json
import sys
from dataclasses import replace

import monai.bundle
import numpy as np
import pytest
import tifffile
import torch
import yaml
from scipy import ndimage

from tests.accuracy import rocks
from tests.conftest import ROOT

BUNDLE = ROOT / "bundles/sandstone_decomposition"
INFERENCE, CALIBRATE, TRAIN, EVALUATE = (
    f"sandstone_decomposition/{name}" for name in ("inference", "calibrate", "train", "evaluate")
)
SHORT = {"batch_size": 2, "patch_size": 32, "hrnet_steps": 2}
GAIN, OFFSET = np.array([900, 3100, 4000]), np.array([5000, 2200, 9000])


@pytest.fixture(scope="module")
def rock():
    return rocks.drawn(rocks.cored(rocks.procedural((3, 121, 150))), blur_px=0.8, noise_per_cm=0.1)


@pytest.fixture
def infer(run_config, tmp_path):
    """Run inference on a core, and return the case's summary and folder."""

    def run(core, config=INFERENCE, output="out", **flags):
        outcome = run_config(config, input=core, output_dir=tmp_path / output, **flags)
        assert outcome.status == 0, outcome.stderr
        case = tmp_path / output / core.name
        return json.loads((case / "summary.json").read_text()), case

    return run


def in_grey_values(rock):
    """As 16-bit exports are, with zeros beyond the reconstructed field."""
    grey = (rock.images.T * GAIN + OFFSET).T.round().astype(np.uint16)
    grey[..., -12:] = 0
    return replace(rock, images=grey)


def calibrated(run_config, rock, core, materials=rocks.MATERIALS):
    """Calibrate on a disc deep inside each material, from a table as Excel saves it."""
    lines = ["Material;Column;Row;Slice;Radius"]
    for name in materials:
        is_pure = rock.fractions[rocks.MATERIALS.index(name)] == 1
        depth = np.stack([ndimage.distance_transform_edt(np.pad(one, 1)) for one in is_pure])
        index, row, column = np.unravel_index(depth.argmax(), depth.shape)
        radius = f"{max(depth.max() - 3, 1):.1f}".replace(".", ",")
        lines.append(f"{name.title()};{column - 1};{row - 1};{index};{radius}")
    table = core.parent / "rois.csv"
    table.write_text("\n".join(lines), encoding="utf-8-sig")
    assert run_config(CALIBRATE, input=core, rois=table, output_dir=core.parent).status == 0
    return core.parent / "basis.yaml"


def test_maps_porosity_and_voxel_size_are_right_and_repeat(infer, rock, tmp_path):
    size = {"resolution": (0.25, 0.5), "metadata": {"spacing": 3, "unit": "um", "axes": "ZYX"}}
    core = rock.save(tmp_path / "core", imagej=True, **size)
    summary, case = infer(core)

    maps = rocks.read_maps(case)
    assert (maps.dtype, maps.shape) == (np.float32, rock.fractions.shape)
    assert 0 <= maps.min() <= maps.max() <= 1
    assert maps.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert rock.errors(maps).max() < 0.04
    assert (maps[0, :, :, :10] == 1).all()
    assert summary["bins"] == ["bin_8.tif", "bin_9.tif", "bin_10.tif"]
    assert summary["porosity"] == pytest.approx(rock.porosity, abs=0.01)
    assert sum(summary["shares"].values()) == pytest.approx(1, abs=1e-4)
    assert summary["basis"]["quartz"]["mu"] == pytest.approx([3.67, 1.62, 1.0], abs=0.01)
    with (case / "slices.csv").open() as file:
        by_slice = [float(row["porosity"]) for row in csv.DictReader(file)]
    truth = [
        pore[inside].mean() for pore, inside in zip(rock.fractions[0], rock.sample, strict=True)
    ]
    assert by_slice == summary["porosity_per_slice"] == pytest.approx(truth, abs=0.015)
    with tifffile.TiffFile(case / "quartz.tif") as tiff:
        assert tiff.pages[0].resolution == (0.25, 0.5)
        assert tiff.imagej_metadata.items() >= {"spacing": 3, "unit": "um", "slices": 3}.items()

    _, again = infer(core, output="again")
    for name in ("pore.tif", "pyrite.tif", "summary.json", "preview.png"):
        assert (again / name).read_bytes() == (case / name).read_bytes()


def test_a_crop_is_all_sample_and_tiles_agree_with_whole_slices(infer, tmp_path):
    rock = rocks.drawn(rocks.procedural((1, 170, 230)), has_air=False)
    core = rock.save(tmp_path / "core")
    summary, whole = infer(core)
    assert summary["sample_voxels"] == 170 * 230
    assert summary["porosity"] == pytest.approx(rock.porosity, abs=0.01)
    _, tiled = infer(core, output="tiled", **{"inferer#tile": 160})
    assert 0 < np.abs(rocks.read_maps(tiled) - rocks.read_maps(whole)).mean() < 0.005


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda images: images[:2], "holds 2 bins"),
        (lambda images: [*images[:2], images[2, :, 1:]], "has shape (3, 120, 150)"),
        (lambda images: images[::-1], "does not fall with energy"),
        (lambda images: images[[0, 1, 1]], "does not fall with energy"),
        (lambda images: (1000 * images + 3000).astype(np.uint16), "whole numbers"),
        (lambda images: images / 10, "not attenuation in 1/cm"),
        (lambda images: images / images.max(), "not attenuation in 1/cm"),
        (lambda images: images * 100, "not attenuation in 1/cm"),
        (lambda images: np.where(images > 30, np.nan, images), "NaN"),
    ],
)
def test_bad_input_is_refused_in_one_line(run_config, rock, tmp_path, change, words):
    core = replace(rock, images=change(rock.images)).save(tmp_path / "core")
    assert words in run_config(INFERENCE, input=core, output_dir=tmp_path / "out").error
    assert not (tmp_path / "out/core").exists()


@pytest.mark.parametrize(
    ("method", "materials"),
    [
        ("network", rocks.MATERIALS),
        ("network", rocks.MATERIALS[:2]),
        ("network", rocks.MATERIALS[1:]),
        ("denoised", rocks.MATERIALS),
    ],
)
def test_any_gain_and_offset_work_once_calibrated(
    run_config, infer, rock, tmp_path, method, materials
):
    core = in_grey_values(rock).save(tmp_path / "core")
    basis = calibrated(run_config, rock, core, materials)
    summary, case = infer(core, basis=basis, method=method)
    quartz = GAIN * [3.671, 1.622, 0.997] + OFFSET
    assert summary["basis"]["quartz"]["mu"] == pytest.approx(quartz, rel=0.02)
    assert ("weights_sha256" in summary) == (method == "network")
    tolerance = 1 if method == "network" else 5
    assert summary["porosity"] == pytest.approx(rock.porosity, abs=0.01 * tolerance)
    assert rock.errors(rocks.read_maps(case)).max() < 0.04 * tolerance


def test_a_calibration_that_does_not_fit_is_refused(run_config, rock, tmp_path):
    def refusal(core, basis):
        return run_config(INFERENCE, input=core, basis=basis, output_dir=tmp_path / "out").error

    backwards = replace(rock, images=rock.images[::-1]).save(tmp_path / "a/core")
    basis = calibrated(run_config, rock, backwards)
    assert "rising with energy" in refusal(backwards, basis)
    basis.write_text(basis.read_text().replace("calcite", "gold"))
    assert "--method inversion" in refusal(backwards, basis)
    grey = in_grey_values(rock).save(tmp_path / "b/core")
    assert "calibrate on this scan" in refusal(backwards, calibrated(run_config, rock, grey))

    table = tmp_path / "rois.csv"
    table.write_text("material,column,row,slice,radius\npore,2,2,0,2\nquartz,70,60,3,2\n")
    outcome = run_config(CALIBRATE, input=grey, rois=table, output_dir=tmp_path)
    assert "row 3: slice '3' is not in the stack" in outcome.error


def test_a_cohort_finishes_its_other_cores(run_config, rock, tmp_path):
    rock.save(tmp_path / "cores/a")
    rock.save(tmp_path / "cores/b", names=["low", "mid"])
    flags = {"input": tmp_path / "cores", "output_dir": tmp_path / "cores/out"}
    for _ in range(2):
        outcome = run_config(INFERENCE, method="inversion", **flags)
        assert "1 of 2 cases failed" in outcome.error
    assert "Up to date" in outcome.stdout
    with (tmp_path / "cores/out/cohort.csv").open() as file:
        first, _ = csv.DictReader(file)
    assert float(first["shares.pyrite"]) == pytest.approx(
        rock.fractions[3][rock.sample].mean(), abs=0.02
    )
    assert "least squares biases porosity" in first["notes"]


def test_the_network_is_far_ahead_of_least_squares(run_config, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spekpy", None)
    scores = {}
    for method in ("network", "inversion"):
        flags = {"method": method, "scans": 4, "cache": tmp_path, "output_dir": tmp_path / method}
        assert run_config(EVALUATE, **flags).status == 0
        scores[method] = json.loads((tmp_path / method / "metrics.json").read_text())
    for mineral, least in (("quartz", 40.6), ("pyrite", 39.9), ("calcite", 38.3)):
        network, inversion = (one[mineral]["psnr"] for one in scores.values())
        assert network >= max(least, inversion + 6)
    assert "[spectra]" in run_config(EVALUATE, kvp=80, output_dir=tmp_path).error


def test_other_bins_and_minerals_train_into_a_runnable_bundle(run_config, infer, tmp_path):
    configs = [str(BUNDLE / "configs" / name) for name in ("train.json", "two_bins.yaml")]
    flags = {"max_steps": 2, "size": 48, "scans": 4, "output_dir": tmp_path, **SHORT}
    assert run_config(TRAIN, config_file=repr(configs), **flags).status == 0

    rock = rocks.drawn(rocks.procedural((1, 40, 50)).clip(max=2))
    core = replace(rock, images=rock.images[1:] * 1.3).save(tmp_path / "core")
    summary, _ = infer(core, tmp_path / "bundle/configs/inference.json")
    assert list(summary["shares"]) == ["pore", "quartz", "calcite"]


def test_fine_tuning_on_labelled_grey_values_learns_the_labels(run_config, rock, tmp_path):
    core = in_grey_values(rock).save(tmp_path / "core")
    basis = calibrated(run_config, rock, core)
    labels = tmp_path / "labels.tif"
    # Labels that call all calcite quartz, as the shipped weights never would.
    truth = np.array([0, 1, 1, 3], np.uint8)[rock.fractions.argmax(axis=0)]
    tifffile.imwrite(labels, truth, photometric="minisblack")
    data = {"input": core, "labels": labels}
    flags = {
        "weights": BUNDLE / "models/model.pt",
        "learning_rate": 0.002,
        "max_steps": 25,
        **SHORT,
    }
    assert run_config(TRAIN, basis=basis, output_dir=tmp_path / "new", **data, **flags).status == 0

    run_config(EVALUATE, basis=basis, output_dir=tmp_path / "old", **data)
    basis.unlink()
    run_config(tmp_path / "new/bundle/configs/evaluate.json", output_dir=tmp_path / "new", **data)
    old, new = (json.loads((tmp_path / n / "metrics.json").read_text()) for n in ("old", "new"))
    assert new["calcite"]["mae"] < old["calcite"]["mae"] / 2


def test_every_overlay_changes_settings_that_exist():
    defaults = json.loads((BUNDLE / "configs/train.json").read_text())
    overlays = list(BUNDLE.glob("configs/**/*.yaml"))
    assert len(overlays) == 10
    for overlay in overlays:
        assert all(defaults[k] != v for k, v in yaml.safe_load(overlay.read_text()).items())


def test_monai_loads_the_network_and_torchscript_exports_it(rock):
    network = monai.bundle.load(BUNDLE.name, bundle_dir=BUNDLE.parent, device="cpu").eval()
    image = torch.from_numpy(rock.images[None, :, 0])
    with torch.no_grad():
        maps = network(image)
        assert torch.allclose(torch.jit.script(network)(image), maps, atol=1e-4)
    assert np.abs(maps[0].numpy() - rock.fractions[:, 0]).mean() < 0.02
