"""``make bench``: print the speed and accuracy tables for this machine's CPU."""

import argparse
from pathlib import Path

import torch

from spectralzoo.networks.precision import has_bf16
from tests.benchmarks import (
    bench_command,
    bench_diagnosis,
    bench_networks,
    bench_rawdata,
    bench_reading,
    bench_sandstone,
    bench_tissues,
)
from tests.benchmarks.yardstick import AUTHORS_UNITS, unit_seconds

PARTS = ("networks", "command", "reading", "tissues", "diagnosis", "rawdata", "sandstone")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--slices", nargs="+", type=int, default=[300], help="such as: 300 3000")
parser.add_argument("--weights", type=Path, default=bench_command.BUNDLE / "models/model.pt")
options = parser.parse_args()

unit = unit_seconds()
bf16 = "native" if has_bf16(torch.device("cpu")) else "emulated, so the command uses fp32"
print(f"torch {torch.__version__}; threads: {torch.get_num_threads()}; bf16 is {bf16}.")
print(f"One unit is {unit:.3f} s. The MMDX authors' network costs {AUTHORS_UNITS} units a slice.")

if "networks" in options.only:
    bench_networks.main(unit, options.weights)
if "command" in options.only:
    bench_command.main(unit, options.weights, options.slices)
if "reading" in options.only:
    print()
    bench_reading.main()
if "tissues" in options.only:
    bench_tissues.main(options.weights)
if "diagnosis" in options.only:
    bench_diagnosis.main(unit)
if "rawdata" in options.only:
    bench_rawdata.main(unit)
if "sandstone" in options.only:
    bench_sandstone.main(unit, options.slices)
