"""Inputs far beyond the usual, each beside a smaller one: no cost may outgrow its job."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from spectralzoo.io.case_table import read_cases
from spectralzoo.io.tables import read_table, write_table
from spectralzoo.workflows.classification.splits import make_folds
from tests.benchmarks import inputs
from tests.benchmarks.measure import command, measure
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row


def main(unit):
    print_heading("Stress", "units", "peak GB")
    for size in (512, 1024):
        with tempfile.TemporaryDirectory() as name:
            flags = inputs.scan(Path(name), 40, size)
            _decompose(f"40 slices of {size} x {size}", unit, Path(name), **flags)
    for count in (50, 500):
        with tempfile.TemporaryDirectory() as name:
            _cohort(unit, Path(name), count)
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as name:
            _table(unit, Path(name), count)


def _decompose(title, unit, folder, **flags):
    flags |= {"output_dir": folder / "out", "device": "cpu"}
    found = measure(partial(command, "mmdx_decomposition/inference", **flags))
    print_row(title, f"{found.seconds / unit:.0f}", f"{found.peak_gb:.2f}")


def _cohort(unit, folder, count):
    (scans := folder / "scans").mkdir()
    scan = inputs.scan(folder, 2, size=48)["input"]
    for index in range(count):
        shutil.copy(scan, scans / f"{index}.nii.gz")
    _decompose(f"A cohort of {count} small cases", unit, folder, input=scans)
    _decompose("The same, with nothing left to do", unit, folder, input=scans)
    rows = read_table(folder / "out/cohort.csv").rows
    assert len({row["case"] for row in rows if row["status"] == "ok"}) == count


def _table(unit, folder, count):
    rows = [{"image": f"{n}.nii", "patient": n // 3, "label": n % 2} for n in range(count)]
    write_table(folder / "cases.csv", rows)
    for row in rows:
        (folder / row["image"]).touch()
    seconds = median_seconds(lambda: make_folds(read_cases(folder / "cases.csv"), 5, 0), 1, 0)
    print_row(f"Checking and splitting {count:,} rows", f"{seconds / unit:.1f}", "")
