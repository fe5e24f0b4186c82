"""Time the whole single-energy command, start-up included, and take its peak memory."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spectralzoo.simulation.torso import simulate_torso_scan
from tests.benchmarks.yardstick import AUTHORS_UNITS, precisions, print_heading, print_row
from tests.io.synthetic import ct_slice, save

BUNDLE = Path(__file__).resolve().parents[2] / "bundles/mmdx_decomposition"

# A child's peak memory starts at its parent's, so a small process has to be the parent.
_PRINT_PEAK_KIB = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def main(unit, weights, lengths):
    torso = simulate_torso_scan(30).round()
    print_heading("Whole command", "slices", "seconds", "units/slice", "x authors", "peak GB")
    for slices in lengths:
        with tempfile.TemporaryDirectory() as folder:
            series = save(Path(folder, "series"), dicom_images(torso, slices))
            forms = {"DICOM to NIfTI": []}
            if slices == lengths[0]:
                forms["DICOM to DICOM"] = ["--output_format", "dicom"]
                if "bf16" in precisions():
                    forms["DICOM to NIfTI, fp32"] = ["--precision", "fp32"]
            for name, flags in forms.items():
                seconds, peak_gb = run_command(
                    BUNDLE, "--input", series, "--weights", weights, *flags
                )
                units = seconds / slices / unit
                speed = [f"{seconds:.1f}", f"{units:.3f}", f"{AUTHORS_UNITS / units:.1f}"]
                print_row(name, slices, *speed, f"{peak_gb:.2f}")


def dicom_images(torso, slices):
    for index in range(slices):
        hu = torso[index * len(torso) // slices]
        yield ct_slice([-204.0, -204.0, 0.5 * index], spacing=(0.8, 0.8), shape=hu.shape, hu=hu)


def run_command(bundle, *flags, config="inference"):
    """The seconds and the peak GB of one command, whose output is thrown away."""
    command = [sys.executable, "-W", "ignore:parsing config_file", "-m", "monai.bundle", "run"]
    command += ["--config_file", bundle / f"configs/{config}.json", "--device", "cpu", *flags]
    with tempfile.TemporaryDirectory() as output:
        start = time.perf_counter()
        peak_kib = subprocess.check_output(
            [sys.executable, "-c", _PRINT_PEAK_KIB, *command, "--output_dir", output]
        )
        return time.perf_counter() - start, int(peak_kib) * 1024 / 1e9
