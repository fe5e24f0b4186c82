"""Time the statistics against a scikit-learn loop, and the scoring of 100 nodules."""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from spectralzoo.analysis.comparison import Predictions, Truth, compare_models
from tests.benchmarks.inputs import labels_and_scores
from tests.benchmarks.measure import command, measure
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.io.synthetic import save_nifti


def main(unit, cases=10_000, samples=2000, nodules=100):
    ours, theirs = _our_seconds(cases, samples), loop_seconds(cases, samples)
    print_heading(f"{samples:,} resamples of {cases:,} cases", "units", "x loop")
    print_row("scikit-learn loop, two AUROCs", f"{theirs / unit:.1f}", "1.0")
    print_row("All scores and tests of two models", f"{ours / unit:.1f}", f"{theirs / ours:.1f}")

    print_heading("After importing MONAI", "units")
    with tempfile.TemporaryDirectory() as name:
        flags = {"input": _write_nodules(Path(name, "crops"), nodules), "output_dir": name}
        found = measure(partial(command, "downstream_diagnosis/inference", device="cpu", **flags))
    print_row(f"Scoring {nodules} nodules", f"{found.seconds / unit:.1f}")


def loop_seconds(cases, samples):
    """Two models' AUROCs on each of so many bootstrap samples, by scikit-learn."""
    rng, (labels, scores) = np.random.default_rng(1), labels_and_scores(cases)
    start = time.perf_counter()
    for _ in range(samples):
        drawn = rng.integers(cases, size=cases)
        for probabilities in scores:
            roc_auc_score(labels[drawn], probabilities[drawn])
    return time.perf_counter() - start


def _our_seconds(cases, samples):
    labels, scores = labels_and_scores(cases)
    first, second = (Predictions.at(np.stack([1 - p, p], axis=1), 0.5) for p in scores)
    truth, models = Truth(("0", "1"), labels, np.arange(cases)), {"first": first, "second": second}
    return median_seconds(
        partial(compare_models, truth, models, {"second": "first"}, samples), 1, 0
    )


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
