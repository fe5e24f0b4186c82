"""Time ``train``, ``evaluate`` and the logged model of each bundle, and the wait for data."""

import contextlib
import io
import logging
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from mlflow import MlflowClient, pyfunc
from monai.bundle import ConfigWorkflow

from spectralzoo import api
from spectralzoo.io.bundles import find_bundle
from spectralzoo.simulation.torso import simulate_torso_scan
from tests.accuracy import rocks
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.bundles import small

STEPS = 20
ROCK = "sandstone_decomposition"


def main(unit, bundles=(*small.MAP_BUNDLES, *small.CLASSIFIERS)):
    with tempfile.TemporaryDirectory() as name:
        folder, uri = Path(name), f"sqlite:///{name}/mlflow.db"
        small.write_inputs(folder, cases=80)
        with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=uri, XDG_STATE_HOME=name):
            headings = ("units/step", "data wait", "train, s", "evaluate, s")
            print_heading(f"Training, {STEPS} steps", *headings)
            runs = {bundle: _train_and_evaluate(bundle, folder, uri, unit) for bundle in bundles}
        print_heading("MLflow model", "slices", "load, s", "units", "x the API's")
        for bundle, run in runs.items():
            _predict(bundle, f"{run.info.artifact_uri}/model", folder, unit)


def _train_and_evaluate(bundle, folder, uri, unit):
    """Few examples, but batches of the default size."""
    flags = {"scans": 8} if bundle == ROCK else {"torsos": 4}
    if bundle in small.CLASSIFIERS:
        flags = {"input": folder / "cases.csv"}
    flags["output_dir"] = folder / bundle
    brief = {"max_steps": STEPS} | ({"hrnet_steps": STEPS} if bundle == ROCK else {})
    seconds = [
        command_seconds(bundle, "train", flags | brief),
        command_seconds(bundle, "evaluate", flags),
    ]
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(bundle).experiment_id
    (run,) = client.search_runs([experiment], "run_name = 'train'")
    step, wait = (run.data.metrics[f"train.{name}"] for name in ("step_seconds", "data_wait"))
    print_row(bundle, f"{step / unit:.2f}", f"{wait:.0%}", *(f"{one:.1f}" for one in seconds))
    return run


def command_seconds(bundle, config, flags):
    """With MONAI already imported."""
    path, start = find_bundle(bundle) / f"configs/{config}.json", time.perf_counter()
    logging.disable(logging.WARNING)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        workflow = ConfigWorkflow(str(path), logging_file=False, device="cpu", **flags)
        workflow.initialize()
        workflow.run()
    logging.disable(logging.NOTSET)
    return time.perf_counter() - start


def _predict(bundle, model_uri, folder, unit):
    start = time.perf_counter()
    model = pyfunc.load_model(model_uri)
    loading = time.perf_counter() - start
    direct = api.load(folder / bundle / "bundle")
    for slices, request in _requests(bundle).items():
        ours = median_seconds(lambda r=request: model.predict(r), repeats=2, warmups=1)
        theirs = median_seconds(lambda r=request: direct(**r), repeats=2, warmups=1)
        print_row(bundle, slices, f"{loading:.2f}", f"{ours / unit:.2f}", f"{ours / theirs:.2f}")


def _requests(bundle):
    """A small and a large one, by their number of slices."""
    if bundle in small.CLASSIFIERS:
        crops = (small.crop(1), np.pad(small.crop(1), [(0, 72), (0, 104), (0, 104)], "edge"))
        place = {"spacing_mm": small.SPACING_MM, "position_mm": (11.5, 11.5, 3.5)}
        return {len(crop): {"image": crop, **place} for crop in crops}
    if bundle == ROCK:
        bins = rocks.drawn(rocks.procedural((10, 256, 256))).images
        return {count: {"bins": bins[:, :count]} for count in (1, 10)}
    torso = simulate_torso_scan(10)
    return {count: {"image": torso[:count], "spacing_mm": (5, 0.8, 0.8)} for count in (1, 10)}
