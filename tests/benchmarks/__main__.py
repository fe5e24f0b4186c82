"""``make bench``: print the speed and accuracy tables for this machine."""

import argparse
from pathlib import Path

import torch

from spectralzoo.networks.precision import has_bf16
from tests.benchmarks import (
    bench_accelerator,
    bench_command,
    bench_diagnosis,
    bench_networks,
    bench_overview,
    bench_pairs,
    bench_rawdata,
    bench_reading,
    bench_sandstone,
    bench_stress,
    bench_tissues,
    bench_unlabelled,
)
from tests.benchmarks.yardstick import AUTHORS_UNITS, unit_seconds

PARTS = {
    "overview": lambda: bench_overview.main(unit, options.job),
    "networks": lambda: bench_networks.main(unit, options.weights),
    "command": lambda: bench_command.main(unit, options.weights, options.slices),
    "reading": bench_reading.main,
    "pairs": lambda: bench_pairs.main(unit, options.slices[0]),
    "sandstone": lambda: bench_sandstone.main(unit, options.slices),
    "diagnosis": lambda: bench_diagnosis.main(unit),
    "rawdata": lambda: bench_rawdata.main(unit),
    "stress": lambda: bench_stress.main(unit),
    "tissues": lambda: bench_tissues.main(options.weights),
    "unlabelled": lambda: bench_unlabelled.main(options.weights),
    "accelerator": bench_accelerator.main,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--job", default="", help="a part of the names of the overview's rows")
parser.add_argument("--slices", nargs="+", type=int, default=[300], help="such as: 300 3000")
parser.add_argument("--weights", type=Path, default=bench_command.BUNDLE / "models/model.pt")
options = parser.parse_args()

unit = unit_seconds()
bf16 = "native" if has_bf16(torch.device("cpu")) else "emulated, so the command uses fp32"
print(f"torch {torch.__version__}; threads: {torch.get_num_threads()}; bf16 is {bf16}.")
print(f"One unit is {unit:.3f} s. The MMDX authors' network costs {AUTHORS_UNITS} units a slice.")
for part in options.only:
    PARTS[part]()
