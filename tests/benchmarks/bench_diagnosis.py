"""Time the statistics against a scikit-learn loop, and the scoring of nodules."""

import csv
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from monai.bundle import ConfigWorkflow
from sklearn.metrics import roc_auc_score

from spectralzoo.analysis.comparison import Predictions, Truth, compare_models
from tests.benchmarks.yardstick import print_heading, print_row
from tests.io.synthetic import save_nifti

BUNDLE = Path(__file__).resolve().parents[2] / "bundles/downstream_diagnosis"


def main(unit, cases=10_000, samples=2000, nodules=100):
    ours, theirs = _statistics_seconds(cases, samples)
    print_heading(f"{samples:,} resamples of {cases:,} cases", "seconds", "x loop")
    print_row("scikit-learn loop, two AUROCs", f"{theirs:.2f}", "1.0")
    print_row("All scores and tests of two models", f"{ours:.2f}", f"{theirs / ours:.1f}")

    print_heading(f"Scoring {nodules} nodules", "seconds", "units")
    with tempfile.TemporaryDirectory() as folder:
        table = _write_nodules(Path(folder), nodules)
        for precision in ("auto", "fp32"):
            seconds = _inference_seconds(table, Path(folder, precision), precision)
            print_row(f"Precision {precision}", f"{seconds:.2f}", f"{seconds / unit:.1f}")


def _statistics_seconds(cases, samples):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=cases)
    scores = 1 / (1 + np.exp(-rng.normal(labels, size=(2, cases))))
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
    rng, shape = np.random.default_rng(0), (64, 64, 12)
    affine = np.diag([0.7, 0.7, 1.25, 1])
    radius = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - [32, 32, 6], axis=-1)
    with (folder / "nodules.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "mask"])
        for index in range(count):
            mask, names = radius < rng.uniform(2, 6), (f"{index}.nii.gz", f"{index}_mask.nii.gz")
            hu = rng.normal(np.where(mask, 30, -850), 40)
            save_nifti(folder / names[0], hu.astype(np.int16), affine)
            save_nifti(folder / names[1], mask.astype(np.uint8), affine)
            writer.writerow(names)
    return folder / "nodules.csv"


def _inference_seconds(table, output_dir, precision):
    """From the config to predictions.csv, with nothing cached and MONAI already imported."""
    logging.disable(logging.WARNING)
    start = time.perf_counter()
    workflow = ConfigWorkflow(
        str(BUNDLE / "configs/inference.json"),
        workflow_type="infer",
        logging_file=False,
        input=table,
        output_dir=output_dir,
        precision=precision,
        device="cpu",
    )
    workflow.initialize()
    workflow.run()
    logging.disable(logging.NOTSET)
    return time.perf_counter() - start
