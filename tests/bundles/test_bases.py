"""Training and scoring in other bases: the breast phantom, a user's basis, and without labels."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from spectralzoo.io.aapm import IMAGES, MAPS
from spectralzoo.physics.bases import load_basis
from spectralzoo.simulation import breast
from tests.accuracy.other_scanner import hidden_psnr, write_scanner

BUNDLE = Path(__file__).resolve().parents[2] / "bundles/mmdx_decomposition"
TRAIN, EVALUATE = "mmdx_decomposition/train", "mmdx_decomposition/evaluate"
SMALL = {"max_steps": 1, "torsos": 1, "batch_size": 2, "patch_size": 32}


def metrics(run_config, folder, config=EVALUATE, **flags):
    outcome = run_config(config, output_dir=folder, **flags)
    assert outcome.status == 0, outcome.stderr
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def phantom():
    maps = breast.breast_maps(7)
    return breast.scan_breasts(maps[None])[0], maps


@pytest.fixture
def aapm(phantom, tmp_path):
    """Twenty crops of one phantom, in the challenge's files."""
    arrays = np.concatenate(phantom)
    crops = np.stack([arrays[:, 230:278, 100 + 14 * n :][..., :48] for n in range(20)], axis=1)
    for name, array in zip((*IMAGES, *MAPS), crops, strict=True):
        with gzip.open(tmp_path / f"{name}.npy.gz", "wb") as file:
            np.save(file, array)
    return tmp_path


def test_the_scan_is_cupped_and_has_the_bases_values(phantom):
    pair, maps = breast.to_hu(phantom[0].copy()), phantom[1]
    for tissue, values in zip(maps[:2], load_basis("breast").pair_hu[1:3], strict=True):
        assert pair[:, tissue > 0.999].mean(axis=1) == pytest.approx(values, abs=12)
    radius = np.hypot(*np.indices(maps.shape[1:]) - 255.5)
    middle, rim = (
        pair[0, (maps[0] > 0.999) & part].mean() for part in (radius < 100, radius > 190)
    )
    assert rim > middle + 30


def test_the_shipped_weights_reach_the_papers_scores(run_config, tmp_path):
    scores = metrics(run_config, tmp_path, basis="breast", torsos=2, compare=[])
    assert scores["mean"]["psnr"] >= 43.56
    assert scores["mean"]["ssim"] >= 0.995
    assert scores["calcification"]["psnr_whole"] > scores["calcification"]["psnr"]


def test_the_aapm_arrays_are_trained_on_and_scored(run_config, aapm, tmp_path):
    assert run_config(TRAIN, basis="breast", input=aapm, output_dir=tmp_path, **SMALL).status == 0
    config = tmp_path / "bundle/configs/evaluate.json"
    scores = metrics(run_config, tmp_path, config, input=aapm, method="inversion")
    assert (scores["data"], scores["basis"], scores["slices"]) == ("aapm", "breast", 4)
    assert scores["mean"]["psnr"] < 30
    assert 0.5 < scores["mean"]["vfa"] < 1
    assert Image.open(tmp_path / "comparison.png").size == (1430, 1430)

    (aapm / f"{MAPS[0]}.npy.gz").unlink()
    assert MAPS[0] in run_config(config, input=aapm, output_dir=tmp_path).error


@pytest.mark.parametrize("ablation", ["xfam", "cwvit", "boundary_loss"])
def test_an_ablation_trains_and_its_bundle_runs(run_config, aapm, tmp_path, ablation):
    overlay = [str(BUNDLE / "configs" / name) for name in ("train.json", f"no_{ablation}.yaml")]
    flags = {"basis": "breast", "input": aapm, "output_dir": tmp_path}
    assert run_config(overlay, **flags, **SMALL).status == 0
    trained, whole = (
        torch.load(path, weights_only=True)
        for path in (tmp_path / "bundle/models/model.pt", BUNDLE / "models/breast/model.pt")
    )
    assert (trained.keys() == whole.keys()) == (ablation == "boundary_loss")
    config = tmp_path / "bundle/configs/evaluate.json"
    assert metrics(run_config, tmp_path, config, input=aapm, compare=[])["slices"] == 4


def test_a_trained_basis_is_its_bundles_default(run_config, torso, tmp_path):
    assert run_config(TRAIN, basis="abdomen", output_dir=tmp_path, **SMALL).status == 0
    config = tmp_path / "bundle/configs/inference.json"
    assert run_config(config, input=torso, output_dir=tmp_path).status == 0
    names = {path.name for path in tmp_path.glob("torso/*.nii.gz")}
    assert names == {f"{name}.nii.gz" for name in load_basis("abdomen").materials}
    refusal = run_config(config, input=torso, basis="oncology", output_dir=tmp_path)
    assert "not trained for the basis oncology" in refusal.error


def test_training_without_labels_ends_above_its_pseudo_labels(run_config, tmp_path):
    write_scanner(tmp_path, patients=2)
    flags = {"input": tmp_path / "pairs", "basis": tmp_path / "basis.yaml", "output_dir": tmp_path}
    flags |= {"weights": BUNDLE / "models/model.pt", "patch_size": 64}
    assert run_config(TRAIN, max_steps=10, batch_size=2, **flags).status == 0
    ours, pseudo_labels = hidden_psnr(tmp_path, tmp_path / "bundle/models/model.pt", patients=1)
    assert ours >= pseudo_labels + 3

    (tmp_path / "basis.yaml").unlink()
    pair = {"input": tmp_path / "pairs/0_low.nii", "input_high": tmp_path / "pairs/0_high.nii"}
    config = tmp_path / "bundle/configs/inference.json"
    assert run_config(config, output_dir=tmp_path / "out", **pair).status == 0
