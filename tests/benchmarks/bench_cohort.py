"""Time a cohort of many small cases, to see that no cost grows with the cases before."""

import shutil
import tempfile
from pathlib import Path

from spectralzoo.io.tables import read_table
from spectralzoo.workflows.demo import write_torso_scan
from tests.benchmarks.bench_training import command_seconds
from tests.benchmarks.yardstick import print_heading, print_row


def main(unit, counts=(50, 500)):
    print_heading("Cohort of 2 x 48 x 48 scans", "cases", "seconds", "units/case", "again, s")
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            scans, out = Path(name, "scans"), Path(name, "out")
            write_torso_scan(scans / "0.nii.gz", slices=2, size=48)
            for index in range(1, count):
                shutil.copy(scans / "0.nii.gz", scans / f"{index}.nii.gz")
            flags = {"input": scans, "output_dir": out}
            first = command_seconds("mmdx_decomposition", "inference", flags)
            again = command_seconds("mmdx_decomposition", "inference", flags)
            rows = read_table(out / "cohort.csv").rows
            assert len({row["case"] for row in rows if row["status"] == "ok"}) == count
            times = f"{first:.1f}", f"{first / count / unit:.2f}", f"{again:.1f}"
            print_row("mmdx_decomposition", count, *times)
