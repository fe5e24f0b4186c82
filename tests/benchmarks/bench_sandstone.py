"""Time the sandstone networks and the whole command, and score the real pore structures."""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch
from monai.bundle import run

from spectralzoo.io.stack_output import stack_writer
from spectralzoo.networks.minerals import ButterflyNet, InceptNet, MultiEncFusionNet
from spectralzoo.networks.minerals.inversion import Inversion
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.workflows.inferer import load_weights
from tests.accuracy import rocks
from tests.benchmarks.bench_command import run_command
from tests.benchmarks.yardstick import median_seconds, precisions, print_heading, print_row

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "bundles/sandstone_decomposition"


def main(unit, lengths=(300,)):
    """`lengths` are those of the cores for the whole command; 2,000 slices take 15 GB of disk."""
    rock = rocks.drawn(rocks.cored(rocks.procedural((4, 512, 512))))
    _networks(unit, torch.from_numpy(rock.images[None, :, 0]))
    print_heading("Sandstone, whole command", "slices", "seconds", "units/slice", "peak GB")
    for slices in (1, *lengths):
        with tempfile.TemporaryDirectory() as folder:
            core = _repeated(rock, slices, Path(folder, "core"))
            seconds, peak_gb = run_command(BUNDLE, "--input", core)
        speed = f"{seconds:.1f}", f"{seconds / slices / unit:.3f}"
        print_row("Three bins of 512 x 512", slices, *speed, f"{peak_gb:.2f}")


def real_rocks(data, method="network"):
    print_heading(f"Real pore structures, {method}", "porosity", "found", *rocks.MATERIALS)
    for name, (make, _) in rocks.REAL_ROCKS.items():
        rock = make(data)
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            flags = {"input": rock.save(Path(folder, "core")), "output_dir": Path(folder, "out")}
            run(config_file=str(BUNDLE / "configs/inference.json"), method=method, **flags)
            case = Path(folder, "out/core")
            found = json.loads((case / "summary.json").read_text())["porosity"]
            figures = rock.porosity, found, *rock.errors(rocks.read_maps(case))
        print_row(name, *(f"{figure:.4f}" for figure in figures))


def _networks(unit, image):
    basis = rocks.default_basis()
    shipped = load_weights(MultiEncFusionNet(basis), BUNDLE / "models/model.pt", "cpu")
    print_heading("Sandstone, per slice", "parameters", *(f"{p} units" for p in precisions()))
    for name, network, repeats in [
        ("I-MultiEncFusion-Net, compact", shipped, 15),
        ("Butterfly-Net, paper", ButterflyNet(basis, "paper"), 2),
        ("Incept-Net, paper", InceptNet(basis, "paper"), 2),
    ]:
        cells = [f"{sum(parameter.numel() for parameter in network.parameters()):,}"]
        for precision in precisions():
            with mixed_precision("cpu", precision):
                seconds = median_seconds(partial(network.eval(), image), repeats, warmups=1)
            cells.append(f"{seconds / unit:.3f}")
        print_row(name, *cells)
    seconds = median_seconds(partial(Inversion(basis), image), repeats=3)
    print_row("Least squares", "", *[f"{seconds / unit:.3f}"] * len(precisions()))


def _repeated(rock, slices, folder):
    folder.mkdir()
    paths = [folder / f"bin_{number}.tif" for number in range(len(rock.images))]
    with stack_writer(paths, (slices, *rock.images.shape[2:]), None) as append:
        for index in range(slices):
            append(rock.images[:, index % rock.images.shape[1]])
    return folder


if __name__ == "__main__":
    real_rocks(ROOT.parent / "shared/data", *sys.argv[1:])
