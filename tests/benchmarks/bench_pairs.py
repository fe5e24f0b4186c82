"""Time the command on a measured pair, each derived map, and the baselines."""

import tempfile
from functools import partial
from pathlib import Path

import torch

from spectralzoo.networks.baselines import BASELINES
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.energies import NETWORK_ENERGIES
from spectralzoo.simulation.examples import FixedExamples
from spectralzoo.simulation.torso import procedural_anatomy
from spectralzoo.transforms.derived import DeriveMapsd
from tests.benchmarks.bench_command import BUNDLE, dicom_images, run_command
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.io.synthetic import save

DERIVED = ("iodine_mg_ml", "vnc", "vmi70", "residual")


def main(unit, slices):
    basis = load_basis()
    examples = FixedExamples(procedural_anatomy(10, first_seed=0), basis)
    pairs = torch.stack([examples[index]["pair"] for index in range(len(examples))]).round()

    print_heading(f"Command, {slices} slices", "seconds", "units/slice", "peak GB")
    with tempfile.TemporaryDirectory() as folder:
        low, high = (
            save(Path(folder, name), dicom_images(images.numpy(), slices))
            for name, images in zip(("low", "high"), pairs.unbind(1), strict=True)
        )
        pair = ["--input_high", high, "--energies", "100kVp,Sn140kVp"]
        for name, flags in [
            ("One energy", []),
            ("A pair", pair),
            ("A pair, with four derived maps", [*pair, "--derive", ",".join(DERIVED)]),
        ]:
            seconds, peak_gb = run_command(BUNDLE, "--input", low, *flags)
            print_row(name, f"{seconds:.1f}", f"{seconds / slices / unit:.3f}", f"{peak_gb:.2f}")

    print_heading("Per slice of a pair", "units")
    slab = {"image": pairs[:1], "pred": examples[0]["fractions"][None]}
    slab |= {"material_hu": basis.pair_hu, "energies": NETWORK_ENERGIES}
    for name in DERIVED:
        seconds = median_seconds(partial(DeriveMapsd(basis, [name]), slab))
        print_row(f"--derive {name}", f"{seconds / unit:.4f}")
    for name, method in BASELINES.items():
        seconds = median_seconds(partial(method(basis), pairs[:1]), repeats=3, warmups=1)
        print_row(f"--method {name}", f"{seconds / unit:.2f}")
