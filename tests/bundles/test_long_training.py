"""Trainings that are cut off, and commands under ``torchrun``."""

import csv
import resource
import signal
import subprocess
import sys

import pytest
import torch
from filelock import FileLock
from mlflow import MlflowClient

from spectralzoo.workflows import unfinished
from spectralzoo.workflows.training import run as run_module
from tests.bundles import small
from tests.bundles.driver import arguments, run_in_new_process
from tests.bundles.small import training_flags
from tests.conftest import ROOT

ROCK, DIAGNOSIS = "sandstone_decomposition", "downstream_diagnosis"


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    small.write_inputs(folder)
    return folder


@pytest.fixture
def runs(shared_store, tmp_path):
    """The runs of the experiment that is named after `tmp_path`, each with its curves."""
    return lambda: runs_and_curves(shared_store, tmp_path.name)


def runs_and_curves(uri, experiment):
    client = MlflowClient(uri)
    found = client.search_runs(
        [client.get_experiment_by_name(experiment).experiment_id], order_by=["start_time"]
    )

    def curve(run, name):
        return sorted((m.step, m.value) for m in client.get_metric_history(run.info.run_id, name))

    return [(run.info, {name: curve(run, name) for name in run.data.metrics}) for run in found]


def weights_in(output):
    return torch.load(output / "bundle/models/model.pt", weights_only=True)


def are_equal(first, second):
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


@pytest.fixture
def cut_off(run_config, monkeypatch):
    """Run a command that gets Ctrl-C just before it would write its nth checkpoint."""

    def run(config, nth, **flags):
        save, calls = run_module.save_checkpoint, iter(range(1, sys.maxsize))

        def interrupt(*parts):
            if next(calls) == nth:
                raise KeyboardInterrupt
            save(*parts)

        with monkeypatch.context() as patch:
            patch.setattr(run_module, "save_checkpoint", interrupt)
            assert run_config(config, **flags).status == 130

    return run


def test_a_killed_training_ends_exactly_as_an_unbroken_one(run_config, patient, tmp_path, runs):
    config = "mmdx_decomposition/train"
    flags = {**training_flags("mmdx_decomposition", patient), "experiment_name": tmp_path.name}
    # The third step kills the process, once.
    fuse = tmp_path / "fuse"
    flags |= {"max_steps": 4, "validate_every": 2, "train#handlers": [fused(fuse)]}
    assert run_config(config, output_dir=tmp_path / "unbroken", **flags).status == 0

    fuse.touch()
    words = arguments(config, output_dir=tmp_path / "killed", **flags)
    killed = subprocess.run([sys.executable, "-m", "monai.bundle", *words], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert [info.status for info, _ in runs()] == ["FINISHED", "RUNNING"]
    resumed = run_config(config, output_dir=tmp_path / "killed", **flags)

    assert "Resuming after step 2" in resumed.stdout
    assert are_equal(weights_in(tmp_path / "unbroken"), weights_in(tmp_path / "killed"))
    (_, unbroken), (info, curves) = runs()
    assert info.status == "FINISHED"
    for name in ("validation.mean.psnr", "train.learning_rate"):
        assert curves[name] == unbroken[name]
    assert {path.name for path in (tmp_path / "killed").glob("[!.]*")} == {"bundle"}


def fused(fuse):
    return {"_target_": "tests.bundles.driver.Fuse", "path": str(fuse), "step": 3}


def test_other_settings_neither_use_nor_cost_a_checkpoint(run_config, cut_off, patient, tmp_path):
    flags = {**training_flags(ROCK, patient), "max_steps": 3, "validate_every": 1}
    run_config(f"{ROCK}/train", output_dir=tmp_path / "unbroken", **flags)
    flags["output_dir"] = tmp_path
    cut_off(f"{ROCK}/train", 3, **flags)
    assert "Resuming" not in run_config(f"{ROCK}/train", seed=1, **flags).stdout
    other = weights_in(tmp_path)

    assert "Resuming after step 2" in run_config(f"{ROCK}/train", **flags).stdout
    assert are_equal(weights_in(tmp_path), weights_in(tmp_path / "unbroken"))
    assert are_equal(other, torch.load(tmp_path / "bundle_earlier_2/models/model.pt"))


@pytest.mark.parametrize(
    ("config", "trials"),
    [("train", ["fold_1/", "fold_2/", ""]), ("study", ["sect_fold_1/", "mdi_fold_2/"])],
)
def test_a_classifier_goes_on_in_the_fold_where_it_stopped(
    run_config, cut_off, patient, tmp_path, runs, monkeypatch, config, trials
):
    monkeypatch.setattr(run_module, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(run_module, "LOG_INTERVAL", 1)
    table = tmp_path / "cases.csv"
    table.write_text((patient / "cases.csv").read_text().replace(",split,", ",unused,"))
    flags = {**training_flags(DIAGNOSIS, patient), "input": table, "output_dir": tmp_path}
    flags |= {"max_steps": 3, "folds": 2, "experiment_name": tmp_path.name}
    cut_off(f"{DIAGNOSIS}/{config}", 5, **flags)
    assert [info.status for info, _ in runs()] == ["KILLED"]

    assert "Resuming after step 1" in run_config(f"{DIAGNOSIS}/{config}", **flags).stdout
    ((info, curves),) = runs()
    schedules = [curves[f"{trial}train.learning_rate"] for trial in trials]
    assert info.status == "FINISHED"
    assert [step for step, _ in schedules[0]] == [1, 2, 3]
    assert all(schedule == schedules[0] for schedule in schedules)


def test_a_full_disk_is_one_line_and_keeps_the_checkpoint(run_config, cut_off, patient, tmp_path):
    flags = {**training_flags(ROCK, patient), "max_steps": 3, "validate_every": 1}
    cut_off(f"{ROCK}/train", 2, output_dir=tmp_path, **flags)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        full = run_config(f"{ROCK}/train", output_dir=tmp_path, **flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert full.status == 2
    assert full.stderr.splitlines()[-1].startswith("error: File too large; make room")
    assert weights_in(tmp_path)
    resumed = run_config(f"{ROCK}/train", output_dir=tmp_path, **flags)
    assert (resumed.status, "Resuming after step 1" in resumed.stdout) == (0, True)


def test_two_trainings_do_not_share_a_folder(run_config, patient, tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "_LOCK_SECONDS", 0)
    with FileLock(tmp_path / ".training.lock"):
        outcome = run_config(f"{ROCK}/train", output_dir=tmp_path, **training_flags(ROCK, patient))
    assert "Another training is writing" in outcome.error


def test_two_ranks_hold_the_same_weights_log_one_run_and_share_a_cohort(patient, tmp_path):
    out = tmp_path / "out"
    # Each rank saves its network and its last batch.
    state = "(@network.state_dict(), @train#trainer.state.output['image'])"
    keep = f"torch.save({state}, '%d.pt' % torch.distributed.get_rank())"
    train = {**training_flags("dect_generation", patient), "max_steps": 3}
    train["run#0"] = f"$[@training.run(@train#trainer, @validate#evaluator), {keep}]"
    study = {**training_flags(DIAGNOSIS, patient), "max_minutes": 0.002}
    cohort = {"input": patient / "cases.csv", "tracking": "mlflow"}
    commands = [
        arguments("dect_generation/train", output_dir=out, **train),
        arguments(f"{DIAGNOSIS}/study", output_dir=out, **study),
        arguments("dect_generation/inference", output_dir=out, **cohort),
    ]
    _, stdout = run_in_new_process(commands, tmp_path, ranks=2)

    networks, batches = zip(*(torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)), strict=True)
    assert not torch.equal(*batches)
    assert all(are_equal(network, weights_in(out)) for network in networks)
    uri = f"sqlite:///{out}/mlflow.db"
    found = [*runs_and_curves(uri, "dect_generation"), *runs_and_curves(uri, DIAGNOSIS)]
    assert [(info.run_name, info.status) for info, _ in found] == [
        (name, "FINISHED") for name in ("train", "inference", "study")
    ]
    with (out / "cohort.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [f"{small.ID}_{index}" for index in range(10)]
    assert [stdout.count(f"Wrote {out / row['case']}\n") for row in rows] == [1] * 10
    assert "Up to date" not in stdout
