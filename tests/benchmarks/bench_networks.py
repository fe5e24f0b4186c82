"""Time each network, and direct inversion, on one 512 x 512 slice."""

from functools import partial

import torch

from spectralzoo.networks.decomposition import Decomposition
from spectralzoo.networks.generator import DectGenerator
from spectralzoo.networks.mmdx import MMDX
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.simulation.torso import simulate_torso_scan
from spectralzoo.workflows.inferer import load_weights
from tests.benchmarks.yardstick import (
    AUTHORS_UNITS,
    median_seconds,
    precisions,
    print_heading,
    print_row,
)


def main(unit, weights):
    basis = load_basis()
    both = Decomposition(MMDX(basis), DectGenerator(basis))
    load_weights(both, weights, "cpu").eval()
    scan = torch.from_numpy(simulate_torso_scan(1))[None]
    with torch.no_grad():
        pair = both.generator(scan)

    headings = (cell for name in precisions() for cell in (f"{name} units", "x authors"))
    print_heading("Per slice", "parameters", *headings)
    for name, network, images, repeats in [
        ("MMDX, compact (shipped)", both.decomposer, pair, 30),
        ("Generator, compact (shipped)", both.generator, scan, 30),
        ("Both shipped networks", both, scan, 30),
        ("MMDX, paper", MMDX(basis, "paper").eval(), pair, 5),
    ]:
        cells = [f"{sum(parameter.numel() for parameter in network.parameters()):,}"]
        for precision in precisions():
            with mixed_precision("cpu", precision):
                cells += _cells(median_seconds(partial(network, images), repeats) / unit)
        print_row(name, *cells)

    seconds = median_seconds(lambda: direct_inversion(pair, basis.pair_hu))
    print_row("Direct inversion", "", *_cells(seconds / unit) * len(precisions()))


def _cells(units):
    return [f"{units:.3f}", f"{AUTHORS_UNITS / units:.1f}"]
