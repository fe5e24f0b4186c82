"""The ``train`` and ``evaluate`` commands of both bundles."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from mlflow import MlflowClient

from spectralzoo.physics.bases import load_basis
from spectralzoo.simulation.examples import FixedExamples
from spectralzoo.simulation.torso import Torso, procedural_anatomy
from spectralzoo.workflows.comparison import compared_methods
from spectralzoo.workflows.training.budget import Budget

BUNDLES = Path(__file__).resolve().parents[2] / "bundles"
SMALL = {"max_steps": 2, "torsos": 2, "batch_size": 2, "patch_size": 64}


def weights_of(bundle):
    return torch.load(bundle / "models/model.pt", weights_only=True)


def runs_in(folder, experiment):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def save(path, slices):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.float32(slices).T, np.diag([-1.6, -1.6, 5, 1])), path)
    return path


@pytest.fixture
def pair(tmp_path):
    examples = FixedExamples(procedural_anatomy(3, first_seed=1), load_basis())
    pairs = np.stack([examples[index]["pair"][:, ::2, ::2] for index in range(3)], axis=1)
    return [
        save(tmp_path / f"Jane Roe/{n}.nii", p) for n, p in zip(("low", "high"), pairs, strict=True)
    ]


def test_both_bundles_ship_the_same_generator():
    generator, both = (weights_of(BUNDLES / n) for n in ("dect_generation", "mmdx_decomposition"))
    copy = {k.removeprefix("generator."): v for k, v in both.items() if k.startswith("generator.")}
    assert copy.keys() == generator.keys()
    assert all(torch.equal(copy[key], generator[key]) for key in copy)


@pytest.mark.parametrize("name", ["dect_generation", "mmdx_decomposition"])
def test_training_leaves_a_bundle_that_uses_its_own_weights(run_config, torso, tmp_path, name):
    shipped = weights_of(BUNDLES / name)
    assert run_config(f"{name}/train", output_dir=tmp_path, **SMALL).status == 0

    trained = weights_of(tmp_path / "bundle")
    changed = {key.split(".")[0] for key in trained if not torch.equal(trained[key], shipped[key])}
    assert changed == {"unet" if name == "dect_generation" else "decomposer"}

    metadata = json.loads((tmp_path / "bundle/configs/metadata.json").read_text())
    assert metadata["data_source"].startswith("Retrained on the bundle's simulator;")

    summaries = []
    for index, config in enumerate(
        [f"{name}/inference", tmp_path / "bundle/configs/inference.json"]
    ):
        assert run_config(config, input=torso, output_dir=tmp_path / str(index)).status == 0
        summaries.append(json.loads((tmp_path / f"{index}/torso/summary.json").read_text()))
    assert summaries[0]["weights_sha256"] != summaries[1]["weights_sha256"]


def test_a_second_training_keeps_the_first_and_logs_no_patient(
    run_config, pair, tmp_path, default_store
):
    table = tmp_path / "pairs.csv"
    table.write_text("Low;High\nJane Roe/low.nii;Jane Roe/high.nii\n")
    out = tmp_path / "out"
    run_config("dect_generation/train", input=pair[0], input_high=pair[1], output_dir=out, **SMALL)
    first = weights_of(out / "bundle")
    run_config("dect_generation/train", input=table, output_dir=out, seed=1, **SMALL)

    assert first["basis_shift"].any()
    kept = weights_of(out / "bundle_earlier_1")
    assert all(torch.equal(first[key], kept[key]) for key in first)
    assert [run.info.status for run in runs_in(out, "dect_generation")] == ["FINISHED"] * 2
    stored = (out / "mlflow.db").read_bytes()
    assert b"Roe" not in stored
    assert tmp_path.name.encode() not in stored


def test_a_new_generator_joins_the_decomposer_on_its_basis(run_config, tmp_path):
    generator = weights_of(BUNDLES / "dect_generation")
    generator["basis_shift"] += 1
    generator["unet.head.bias"] += 1
    torch.save(generator, tmp_path / "generator.pt")
    shipped = BUNDLES / "mmdx_decomposition"
    flags = {"weights": shipped / "models/model.pt", "generator_weights": tmp_path / "generator.pt"}
    run_config("mmdx_decomposition/train", output_dir=tmp_path, max_steps=0, torsos=2, **flags)

    before, after = weights_of(shipped), weights_of(tmp_path / "bundle")
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert changed == ["generator.unet.head.bias"]


def test_real_slices_are_labelled_once(run_config, tmp_path):
    for seed in range(3):
        hu, _ = Torso(seed, enhanced=seed > 0).draw(0.6, 256, 1.6)
        save(tmp_path / f"ct_a/{seed}.nii", [hu])
    rows = "file,patient,contrast\n0.nii,a,None\n1.nii,b,portal\n2.nii,c,arterial\n"
    (tmp_path / "ct_a/manifest.csv").write_text(rows)
    flags = {"anatomy": tmp_path / "ct_*", "labeller_steps": 2, "output_dir": tmp_path / "out"}
    assert "labeller" in run_config("dect_generation/train", **flags, **SMALL).stderr
    scoring = run_config("dect_generation/evaluate", **flags)
    assert (scoring.status, "labeller" in scoring.stderr) == (0, False)
    assert json.loads((tmp_path / "out/metrics.json").read_text())["slices"] == 1


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(1, 0, "look swapped"), (0, 0, "the same image"), (0, 2, "grids")]
)
def test_what_is_no_pair_is_refused(run_config, pair, torso, tmp_path, low, high, expected):
    scans = [*pair, torso]
    flags = {"input": scans[low], "input_high": scans[high], "output_dir": tmp_path / "out"}
    assert expected in run_config("dect_generation/train", **flags, **SMALL).error


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("train", {"max_steps": "many"}, "--max_steps"),
        ("train", {"max_minutes": 0}, "--max_minutes"),
        ("train", {"anatomy": "nowhere"}, "nowhere: has no manifest.csv"),
        ("train", {"preset": "huge"}, "huge"),
        ("train", {"validate_every": 0}, "--validate_every"),
        ("train", {"generator_preset": "paper"}, "fit DectGenerator"),
        ("evaluate", {"method": "magic"}, "magic"),
        ("evaluate", {"basis": "rutine"}, "rutine"),
        ("evaluate", {"rois": "rois.csv"}, "--rois needs --input"),
        ("evaluate", {"rois": "rois.csv", "input": "a.nii"}, "--torsos is for the simulated"),
        ("evaluate", {"derive": "vnc"}, "--rois is missing, which --derive is for"),
        ("evaluate", {"compare": "inversion,magic"}, "--compare magic is unknown"),
    ],
)
def test_a_bad_setting_is_named(run_config, tmp_path, config, flags, expected):
    outcome = run_config(f"mmdx_decomposition/{config}", output_dir=tmp_path, torsos=2, **flags)
    assert expected in outcome.error
    assert not (tmp_path / "metrics.json").exists()


def test_a_file_store_is_refused_before_training(run_config, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"file://{tmp_path}/runs")
    assert "sqlite:///" in run_config("dect_generation/train", output_dir=tmp_path, **SMALL).error


def test_a_budget_ends_with_whichever_runs_out_first():
    budget = Budget(max_steps=100, max_minutes=10, default_steps=5)
    assert budget.progress(25) == pytest.approx(0.25)
    budget.started -= 450
    assert budget.progress(25) == pytest.approx(0.75, abs=0.01)
    assert Budget(None, None, default_steps=5).progress(5) == 1


def scores(run_config, folder, name, **flags):
    assert run_config(f"{name}/evaluate", output_dir=folder, **flags).status == 0
    return json.loads((folder / "metrics.json").read_text())


def test_mmdx_beats_direct_inversion_by_6_db(run_config, tmp_path):
    ours, baseline = (
        scores(run_config, tmp_path, "mmdx_decomposition", method=method, torsos=12, compare=[])[
            "mean"
        ]["psnr"]
        for method in ("mmdx", "inversion")
    )
    assert ours >= baseline + 6


def test_the_generator_reaches_the_papers_scores_and_halves_the_lookups_error(run_config, tmp_path):
    metrics = scores(run_config, tmp_path, "dect_generation")
    for energy in ("low", "high"):
        assert metrics[energy]["psnr"] >= 48.9
        assert metrics[energy]["ssim"] >= 0.992
    assert metrics["difference"]["mse"] <= metrics["difference"]["lookup_mse"] / 2


@pytest.mark.parametrize(
    ("name", "column"), [("mmdx_decomposition", "air"), ("dect_generation", "low")]
)
def test_evaluate_measures_regions_of_a_scan(run_config, torso, tmp_path, name, column):
    rois = tmp_path / "rois.csv"
    rois.write_text("tissue,x_mm,y_mm,z_mm,radius_mm\noutside,-185,-185,5,15\n")
    means = scores(run_config, tmp_path / "out", name, input=torso, rois=rois)["tissues"]["outside"]
    assert means[column] == pytest.approx({"air": 1, "low": -1000}[column], rel=0.02)


def test_regions_are_measured_with_an_overridden_component(run_config, torso, tmp_path):
    rois = tmp_path / "rois.csv"
    rois.write_text("x_mm,y_mm,z_mm,radius_mm\n0,0,5,15\n")
    flags = {"input": torso, "rois": rois, "output_dir": tmp_path, "network#weights": "absent.pt"}
    assert "absent.pt" in run_config("dect_generation/evaluate", **flags).error


def test_one_method_may_be_compared():
    assert compared_methods("inversion") == ["inversion"]
