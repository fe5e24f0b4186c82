"""What the commands leave in MLflow, and what they must not."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from mlflow import MlflowClient, pyfunc
from monai.bundle import create_workflow

from spectralzoo import api
from spectralzoo.io.tables import read_table
from spectralzoo.workflows.tracking.privacy import without_private_settings
from spectralzoo.workflows.tracking.stores import chosen_uri
from spectralzoo.workflows.training import run as run_module
from tests.accuracy import rocks
from tests.bundles import small
from tests.bundles.driver import arguments, free_port, run_in_new_process
from tests.bundles.small import CLASSIFIERS, MAP_BUNDLES, training_flags
from tests.conftest import ROOT

BUNDLES = (*MAP_BUNDLES, *CLASSIFIERS)
DIAGNOSIS, RAW_DATA = CLASSIFIERS
ROCK = "sandstone_decomposition"


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked") / small.FOLDER
    small.write_inputs(folder)
    return folder


@pytest.fixture(scope="module")
def attempts(patient):
    """Run the commands in the patient's folder, and return the connections that each attempted."""
    commands, table = [], patient / "cases.csv"
    for bundle in BUNDLES:
        flags = {**training_flags(bundle, patient), "output_dir": patient / bundle}
        flags |= {"subgroups": "patient", "readers": small.ID} if bundle in CLASSIFIERS else {}
        scored = {k: v for k, v in flags.items() if not k.endswith(("_size", "_steps"))}
        inputs = {"input": patient / "core" if bundle == ROCK else table}
        inputs |= {k: v for k, v in flags.items() if k in ("cache", "output_dir")}
        commands += [
            arguments(f"{bundle}/train", max_steps=4, **flags),
            arguments(f"{bundle}/evaluate", **scored, **_LESS_TO_SCORE.get(bundle, {})),
            arguments(f"{bundle}/inference", tracking="mlflow", **inputs),
        ]
        if bundle == RAW_DATA:
            flags |= {"network": "resnet18", "ct_model": "ctm1"}
        if bundle in CLASSIFIERS:
            commands.append(arguments(f"{bundle}/study", max_steps=1, **flags))
    scores = {"input": patient / DIAGNOSIS / "predictions.csv", "baseline": "sect"}
    commands.append(arguments(f"{DIAGNOSIS}/compare", output_dir=patient / "compared", **scores))
    scan = {"input": patient / f"{small.ID}_0", "output_dir": patient / "untracked"}
    commands.append(arguments("dect_generation/inference", **scan))
    # Last, one that is told to connect, to a port of our own.
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"http://127.0.0.1:{server.getsockname()[1]}"
        scan["output_dir"] = patient / "unreachable"
        commands.append(arguments("dect_generation/inference", tracking_uri=uri, **scan))
        (found,), _ = run_in_new_process(commands, patient)
    return found


_LESS_TO_SCORE = {"mmdx_decomposition": {"compare": ["inversion"]}}


def store_in(folder):
    return MlflowClient(f"sqlite:///{folder}/mlflow.db")


def runs_of(client, experiment):
    found = client.get_experiment_by_name(experiment)
    return client.search_runs([found.experiment_id], order_by=["start_time"])


def artifacts(client, run, folder=None):
    return {item.path for item in client.list_artifacts(run.info.run_id, folder)}


def marked_files(*places):
    """The files whose name or content holds a mark of the patient."""
    files = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    assert files
    return [
        path
        for path in files
        for text in [(path.name.encode() + path.read_bytes()).lower()]
        if any(mark.encode() in text for mark in small.MARKS)
    ]


def test_no_command_attempts_a_connection_unless_it_is_told_to(attempts):
    *untold, told = attempts
    assert not any(untold)
    assert set(told) == {"127.0.0.1"}


@pytest.mark.parametrize("bundle", BUNDLES)
def test_each_command_is_one_finished_run(attempts, patient, bundle):
    client = store_in(patient / bundle)
    runs = runs_of(client, bundle)
    names = ["train", "evaluate", "inference", "study"][: 3 + (bundle in CLASSIFIERS)]
    assert [(run.info.run_name, run.info.status) for run in runs] == [
        (n, "FINISHED") for n in names
    ]
    train, evaluate, inference, *study = runs

    assert (train.data.params["max_steps"], train.data.params["output_dir"]) == ("4", "given")
    assert [m.step for m in client.get_metric_history(train.info.run_id, "train.loss")] == [4]
    assert any(name.startswith("validation.") for name in train.data.metrics)
    assert artifacts(client, train) == {"model", "pictures", "report.html"}
    assert artifacts(client, evaluate) == {"pictures", "report.html"}
    written = json.loads((patient / bundle / "metrics.json").read_text())
    if bundle in CLASSIFIERS:
        assert evaluate.data.metrics["auroc"] == written["auroc"]
    else:
        assert evaluate.data.metrics["mean.psnr"] == written["mean"]["psnr"]
    assert inference.data.metrics["cases"] == (1 if bundle == ROCK else 10)
    for run in study:
        models = json.loads((patient / bundle / "statistics.json").read_text())["models"]
        assert len(artifacts(client, run, "models")) == len(models)
        for name, scores in models.items():
            assert run.data.metrics[f"models.{name.replace('+', '_')}.auroc"] == scores["auroc"]
    assert not (patient / bundle / "checkpoints").exists()


@pytest.mark.parametrize("bundle", BUNDLES)
def test_nothing_of_the_patient_is_in_the_store(attempts, patient, bundle):
    output = patient / bundle
    assert not marked_files(output / "mlflow.db", output / "mlartifacts")
    if bundle in CLASSIFIERS:
        assert marked_files(output / "report.html")


@pytest.mark.parametrize("bundle", BUNDLES)
def test_the_logged_model_predicts_with_the_new_weights(attempts, patient, bundle):
    client = store_in(patient / bundle)
    model = pyfunc.load_model(f"{runs_of(client, bundle)[0].info.artifact_uri}/model")
    if bundle == ROCK:
        request = {"bins": rocks.drawn(rocks.procedural((1, 48, 48))).images}
    else:
        request = {"image": small.crop(1), "spacing_mm": small.SPACING_MM}
        request |= {"position_mm": (11.5, 11.5, 3.5)} if bundle in CLASSIFIERS else {}

    def values(result):
        result = result if isinstance(result, dict) else vars(result)
        return np.array([*result.get("probabilities", result).values()])

    found = values(model.predict(request))
    assert np.array_equal(found, values(api.load(patient / bundle / "bundle")(**request)))
    assert not np.allclose(found, values(api.load(bundle)(**request)))


def test_a_request_may_give_a_voltage_but_neither_code_nor_a_path(attempts, patient):
    run = runs_of(store_in(patient / "dect_generation"), "dect_generation")[0]
    model = pyfunc.load_model(f"{run.info.artifact_uri}/model")
    request = {"image": small.crop(1).tolist(), "spacing_mm": [1, 1, 1]}
    assert np.allclose(model.predict({**request, "kvp": 100})["low"], request["image"], atol=1)
    for entry in ({"kvp": "$1 + 1"}, {"weights": [1]}, {"image": str(patient / f"{small.ID}_0")}):
        with pytest.raises(api.InputError, match=next(iter(entry))):
            model.predict(request | entry)


def test_inference_logs_only_when_asked_and_at_home_if_the_server_is_away(attempts, patient):
    assert not (patient / "untracked/mlflow.db").exists()
    (run,) = runs_of(store_in(patient / "unreachable"), "dect_generation")
    assert (run.info.status, run.data.metrics["cases"]) == ("FINISHED", 1)


def test_tracking_mlflow_adds_no_second_run_and_takes_monais_names(
    run_config, patient, tmp_path, shared_store
):
    flags = {**training_flags(ROCK, patient), "max_steps": 1, "output_dir": tmp_path}
    flags |= {"tracking": "mlflow", "experiment_name": "rocks", "run_name": "first"}
    assert run_config(f"{ROCK}/train", **flags).status == 0
    config = ROOT / "bundles" / ROCK / "configs/train.json"
    create_workflow(config_file=str(config), **flags | {"run_name": "from Python"}).run()
    client = MlflowClient(shared_store)
    assert [run.info.run_name for run in runs_of(client, "rocks")] == ["first", "from Python"]
    assert client.get_experiment_by_name("monai_experiment") is None


def test_asking_for_tracking_redoes_no_case(run_config, torso, tmp_path):
    flags = {"input": torso, "output_dir": tmp_path}
    run_config("dect_generation/inference", **flags)
    assert (
        "Up to date" in run_config("dect_generation/inference", tracking="mlflow", **flags).stdout
    )


def test_what_a_user_wrote_into_a_bundle_stays_out_of_the_store(
    run_config, patient, tmp_path, default_store
):
    bundle = shutil.copytree(ROOT / "bundles" / ROCK, tmp_path / "own")
    shutil.copy(patient / "cases.csv", bundle / "configs")
    config = json.loads((bundle / "configs/inference.json").read_text())
    config |= {"input": small.ID, "output_dir": str(patient)}
    (bundle / "configs/inference.json").write_text(json.dumps(config))
    basis = patient / f"{small.ID}.yaml"
    values = {"pore": [0, 0, 0], "quartz": [4, 1.7, 1], "calcite": [9, 4, 2], "pyrite": [40, 17, 8]}
    materials = {name: {"values": row} for name, row in values.items()}
    basis.write_text(f"# {small.NAME}\nname: {small.ID}\nmaterials: {materials}\n")
    flags = {**training_flags(ROCK, patient), "basis": basis, "output_dir": tmp_path / "out"}
    outcome = run_config(bundle / "configs/train.json", max_steps=1, **flags)
    assert outcome.status == 0, outcome.stderr

    assert len(marked_files(tmp_path / "out/bundle")) == 3
    assert not marked_files(tmp_path / "out/mlflow.db", tmp_path / "out/mlartifacts")
    (run,) = runs_of(store_in(tmp_path / "out"), ROCK)
    model = pyfunc.load_model(f"{run.info.artifact_uri}/model")
    assert list(model.predict(rocks.drawn(rocks.procedural((1, 48, 48))).images)) == list(values)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_shipped_config_is_logged_as_it_is_and_is_not_dumped_by_monai(bundle):
    folder = ROOT / "bundles" / bundle / "configs"
    for path in {*folder.glob("*.json")} - {folder / "metadata.json"}:
        config = json.loads(path.read_bytes())
        assert without_private_settings(config) == config
        assert config["save_execute_config"] is False, path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A real ``mlflow server``: its address, and the folder that holds all that it stores."""
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW")}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    variables |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    process = subprocess.Popen(
        [*command, "--workers=1"], cwd=folder, env=variables, start_new_session=True
    )
    try:
        while process.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        assert process.returncode is None
        yield f"http://127.0.0.1:{port}", folder
    finally:
        os.killpg(process.pid, 9)
        process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_server_gets_the_run_and_gives_the_model_back(run_config, patient, server, monkeypatch):
    uri, folder = server
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    flags = {**training_flags(DIAGNOSIS, patient), "output_dir": patient / "served"}
    assert run_config(f"{DIAGNOSIS}/train", max_steps=4, **flags).status == 0

    (run,) = runs_of(MlflowClient(uri), DIAGNOSIS)
    assert run.info.status == "FINISHED"
    assert not (patient / "served/mlflow.db").exists()
    assert not marked_files(folder)
    row = read_table(patient / "served/predictions.csv").rows[0]
    request = {"image": Path(row["image"]), "position_mm": (11.5, 11.5, 3.5)}
    found = pyfunc.load_model(f"runs:/{run.info.run_id}/model").predict(request)
    assert found["probabilities"]["1"] == pytest.approx(row.number("probability"), abs=0.01)


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_store_that_goes_away_costs_neither_weights_nor_curves(
    run_config, patient, server, tmp_path, monkeypatch, comes_back
):
    """The server stays up for the other tests, so the connections to it fail instead."""
    uri, _ = server
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    save, send = run_module.save_checkpoint, socket.socket.sendall

    def refuse(*_):
        raise ConnectionResetError

    def save_and_cut(path, trainer, progress):
        save(path, trainer, progress)
        is_away = progress.step >= 2 and not (comes_back and progress.step == 4)
        monkeypatch.setattr(socket.socket, "sendall", refuse if is_away else send)

    monkeypatch.setattr(run_module, "save_checkpoint", save_and_cut)
    flags = {**training_flags(ROCK, patient), "experiment_name": tmp_path.name}
    outcome = run_config(
        f"{ROCK}/train", max_steps=4, validate_every=1, output_dir=tmp_path, **flags
    )
    monkeypatch.setattr(socket.socket, "sendall", send)

    assert (outcome.status, "MLflow's store failed" in outcome.stdout) == (0, True)
    assert torch.load(tmp_path / "bundle/models/model.pt")
    client = MlflowClient(uri) if comes_back else store_in(tmp_path)
    (run,) = runs_of(client, tmp_path.name)
    curve = client.get_metric_history(run.info.run_id, "validation.mean.psnr")
    assert (run.info.status, sorted(point.step for point in curve)) == ("FINISHED", [1, 2, 3, 4])
    assert "model" in artifacts(client, run)


def test_a_path_among_the_components_stays_out_too():
    config = {
        "imports": [],
        "dataset_dir": "Zelda",
        "own_table": "/data/Zelda.csv",
        "run": ["$go()"],
    }
    assert "Zelda" not in str(without_private_settings(config))


def test_the_flag_outranks_the_variable():
    assert chosen_uri("sqlite:///mine.db") == "sqlite:///mine.db" != chosen_uri(None)
