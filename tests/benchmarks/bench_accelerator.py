"""Slices a second on a GPU: the networks alone, and the whole command after its start-up."""

import tempfile
from pathlib import Path

import torch

from spectralzoo.networks.decomposition import Decomposition
from spectralzoo.networks.generator import DectGenerator
from spectralzoo.networks.mmdx import MMDX
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.physics.bases import load_basis
from spectralzoo.simulation.torso import simulate_torso_scan
from spectralzoo.workflows.command import best_device, slab_slices
from spectralzoo.workflows.inferer import load_weights
from tests.benchmarks.bench_command import BUNDLE, dicom_images, run_command
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.io.synthetic import save

LENGTHS = (32, 1632)


def main():
    if not torch.accelerator.is_available():
        print("\nThere is no GPU to time.")
        return
    device, basis = best_device(), load_basis()
    both = Decomposition(MMDX(basis), DectGenerator(basis))
    load_weights(both, BUNDLE / "models/model.pt", device).eval()
    published = Decomposition(MMDX(basis, "paper"), DectGenerator(basis, "paper")).to(device).eval()
    torso = simulate_torso_scan(slab_slices(device)).round()
    scan = torch.from_numpy(torso)[:, None].to(device)
    pair = scan.repeat(1, 2, 1, 1)

    print_heading(f"Slices a second, {device}", "bf16", "fp32", "GPU GB")
    for name, network, images in [
        ("MMDX, compact (shipped)", both, pair),
        ("Both shipped networks", both, scan),
        ("Both networks, paper", published, scan[:4]),
    ]:
        torch.accelerator.reset_peak_memory_stats()
        rates = [f"{_rate(network, images, precision):.0f}" for precision in ("bf16", "fp32")]
        print_row(name, *rates, f"{torch.accelerator.max_memory_allocated() / 1e9:.2f}")

    seconds = []
    for slices in LENGTHS:
        with tempfile.TemporaryDirectory() as folder:
            series = save(Path(folder, "series"), dicom_images(torso, slices))
            seconds.append(run_command(BUNDLE, "--input", series, "--device", str(device))[0])
    rate = (LENGTHS[1] - LENGTHS[0]) / (seconds[1] - seconds[0])
    print_row(f"Whole command, after {seconds[0]:.0f} s", f"{rate:.0f}", "", "")


def _rate(network, images, precision):
    def work():
        network(images)
        torch.accelerator.synchronize()

    with mixed_precision(images.device, precision):
        return len(images) / median_seconds(work, repeats=7)


if __name__ == "__main__":
    main()
