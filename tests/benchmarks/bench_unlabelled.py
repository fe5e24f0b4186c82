"""Train without labels on another scanner's pairs, and score on the hidden truth."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.accuracy.other_scanner import hidden_psnr, write_scanner
from tests.benchmarks.bench_command import BUNDLE
from tests.benchmarks.yardstick import print_heading, print_row

STEPS = 300


def main(weights):
    print_heading(f"Without labels, {STEPS} steps", "dB", "pseudo-labels")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scanner(folder, patients=15)
        print_row("Shipped weights, untouched", *_scores(folder, weights))
        for start, flags in [
            ("scratch", []),
            ("the shipped weights", ["--weights", weights]),
        ]:
            command = [sys.executable, "-m", "monai.bundle", "run", "--max_steps", str(STEPS)]
            command += ["--config_file", BUNDLE / "configs/train.json", "--output_dir", folder]
            command += ["--input", folder / "pairs", "--basis", folder / "basis.yaml", *flags]
            subprocess.run(command, check=True, capture_output=True)
            print_row(f"From {start}", *_scores(folder, folder / "bundle/models/model.pt"))


def _scores(folder, weights):
    return [f"{psnr:.2f}" for psnr in hidden_psnr(folder, weights, patients=8)]
