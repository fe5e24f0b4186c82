"""Time the statistics against a scikit-learn loop, and both classifiers' commands."""

import csv
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from sklearn.metrics import roc_auc_score

from spectralzoo.analysis.comparison import Predictions, Truth, compare_models
from spectralzoo.io.case_table import read_cases
from spectralzoo.io.tables import write_table
from spectralzoo.workflows.classification.examples import read_examples
from spectralzoo.workflows.classification.recipe import load_recipe
from spectralzoo.workflows.classification.splits import make_folds
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.io.synthetic import save_nifti

BUNDLES = Path(__file__).resolve().parents[2] / "bundles"
DIAGNOSIS, RAWDATA = "downstream_diagnosis", "rawdata_nodule_classification"

#: A usual number of nodules to score; ten times as many are scored too.
NODULES = {DIAGNOSIS: 100, RAWDATA: 32}


def main(unit):
    _statistics()
    with tempfile.TemporaryDirectory() as name:
        _long_tables(Path(name))
        _scoring(unit, Path(name))
        _start_up(Path(name))
        _waiting(Path(name))


def _statistics(cases=10_000, samples=2000):
    ours, theirs = _statistics_seconds(cases, samples)
    print_heading(f"{samples:,} resamples of {cases:,} cases", "seconds", "x loop")
    print_row("scikit-learn loop, two AUROCs", f"{theirs:.2f}", "1.0")
    print_row("All scores and tests of two models", f"{ours:.2f}", f"{theirs / ours:.1f}")


def _long_tables(folder):
    print_heading("Seconds for a table of", "compare", "check, split")
    for count in (10_000, 100_000):
        labels, scores = _labels_and_scores(count)
        rows = (
            {"image": f"{n}.nii", "patient": n // 3, "label": label, "first": p, "second": q}
            for n, (label, p, q) in enumerate(zip(labels, *scores, strict=True))
        )
        write_table(table := folder / f"{count}.csv", rows)
        for number in range(count):
            (folder / f"{number}.nii").touch()
        compared = _seconds(DIAGNOSIS, "compare", input=table, output_dir=folder / f"{count}")
        split = median_seconds(lambda: make_folds(read_cases(table), 5, 0), 1, 0)
        print_row(f"{count:,} rows", f"{compared:.1f}", f"{split:.1f}")


def _scoring(unit, folder):
    print_heading("Scoring nodules, after start-up", "nodules", "seconds", "units")
    for bundle, usual in NODULES.items():
        for count in (1, usual, 10 * usual):
            table = _write_nodules(folder / f"{bundle}_{count}", count)
            flags = {"input": table, "output_dir": table.with_name("scored"), "device": "cpu"}
            seconds = _seconds(bundle, "inference", **flags)
            if count > 1:  # The first pays for the imports.
                print_row(bundle, count, f"{seconds:.2f}", f"{seconds / unit:.1f}")


def _start_up(folder):
    """The whole command on one nodule, less importing MONAI."""

    def seconds(*arguments):
        command = [sys.executable, *arguments]
        return median_seconds(
            lambda: subprocess.run(command, check=True, capture_output=True), 1, 0
        )

    table, monai = _write_nodules(folder / "one", 1), seconds("-c", "import monai.bundle")
    print_heading("inference on one nodule", "seconds", "beyond MONAI")
    for bundle in NODULES:
        flags = ["--config_file", BUNDLES / bundle / "configs/inference.json", "--input", table]
        whole = seconds(
            "-m", "monai.bundle", "run", *flags, "--output_dir", folder / "one" / bundle
        )
        print_row(bundle, f"{whole:.1f}", f"{whole - monai:.1f}")


def _waiting(folder, steps=40):
    cases = read_cases(_write_nodules(folder / "training", 64))
    print_heading("A step of training", "ms", "% for data")
    for bundle in NODULES:
        recipe = load_recipe(BUNDLES / bundle, "train.json", {}, output_dir=folder, device="cpu")
        recipe = recipe.where(region="lesion")
        examples = read_examples(cases, recipe.build()("reader"), folder / "cache")
        trainer = recipe.where(**{"train#dataset": examples}).build()("train#trainer")
        trainer.state.epoch_length, stamps = steps, []
        events = Events.GET_BATCH_STARTED | Events.GET_BATCH_COMPLETED
        trainer.add_event_handler(events, lambda _, into: into.append(time.perf_counter()), stamps)
        trainer.run()
        waiting, working = (np.median(np.diff(stamps)[first::2]) for first in (0, 1))
        step = waiting + working
        print_row(bundle, f"{1000 * step:.0f}", f"{100 * waiting / step:.0f}")


def _labels_and_scores(cases):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=cases)
    return labels, 1 / (1 + np.exp(-rng.normal(labels, size=(2, cases))))


def _statistics_seconds(cases, samples):
    rng, (labels, scores) = np.random.default_rng(1), _labels_and_scores(cases)
    first, second = (Predictions.at(np.stack([1 - p, p], axis=1), 0.5) for p in scores)
    truth = Truth(("0", "1"), labels, np.arange(cases))
    start = time.perf_counter()
    compare_models(truth, {"first": first, "second": second}, {"second": "first"}, samples)
    middle = time.perf_counter()
    for _ in range(samples):
        drawn = rng.integers(cases, size=cases)
        for p in scores:
            roc_auc_score(labels[drawn], p[drawn])
    return middle - start, time.perf_counter() - middle


def _write_nodules(folder, count):
    """Compressed crops with masks, somewhat larger than LIDC's usual 43 x 43 x 6 voxels."""
    folder.mkdir()
    rng, shape = np.random.default_rng(0), (64, 64, 12)
    affine = np.diag([0.7, 0.7, 1.25, 1])
    radius = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - [32, 32, 6], axis=-1)
    with (folder / "nodules.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "mask", "label"])
        for index in range(count):
            mask = radius < rng.uniform(2, 4) + 2 * (index % 2)
            names = f"{index}.nii.gz", f"{index}_mask.nii.gz"
            hu = rng.normal(np.where(mask, 30, -850), 40)
            save_nifti(folder / names[0], hu.astype(np.int16), affine)
            save_nifti(folder / names[1], mask.astype(np.uint8), affine)
            writer.writerow([*names, index % 2])
    return folder / "nodules.csv"


def _seconds(bundle, config, **flags):
    """From a config to its results, with nothing cached and MONAI already imported."""
    logging.disable(logging.WARNING)
    start = time.perf_counter()
    path = BUNDLES / bundle / f"configs/{config}.json"
    workflow = ConfigWorkflow(str(path), workflow_type="infer", logging_file=False, **flags)
    workflow.initialize()
    workflow.run()
    logging.disable(logging.NOTSET)
    return time.perf_counter() - start
