"""The unit of time: machines differ, so each figure is a ratio to a network timed beside it."""

import statistics
import time

import torch
from monai.networks.nets import BasicUNet

from spectralzoo.networks.precision import has_bf16

AUTHORS_UNITS = 21
"""What the MMDX authors' published network costs for one 512 x 512 slice."""


def median_seconds(work, repeats=15, warmups=2):
    """The median wall time of `work()`, without gradients."""
    times = []
    with torch.no_grad():
        for _ in range(warmups + repeats):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(times[warmups:])


def unit_seconds():
    """One fp32 forward pass of MONAI's 2D BasicUNet on 1 x 2 x 512 x 512."""
    network = BasicUNet(spatial_dims=2, in_channels=2, out_channels=4).eval()
    images = torch.randn(1, 2, 512, 512)
    return median_seconds(lambda: network(images))


def precisions():
    """Emulated bf16 is many times slower than fp32, and no command uses it."""
    return ("bf16", "fp32") if has_bf16(torch.device("cpu")) else ("fp32",)


def print_row(*cells):
    """One row of a Markdown table."""
    first, *rest = cells
    print(f"| {first:<36} |", *(f"{cell:>12} |" for cell in rest), flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row("-" * 36, *["-" * 11 + ":"] * (len(cells) - 1))
