"""Train a study's baselines and ablations for equally many steps, and score them alike."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from spectralzoo.io.bundles import find_bundle
from tests.benchmarks.yardstick import print_heading, print_row


@dataclass(frozen=True)
class Study:
    """A bundle's overlays, its methods that need no training, and the flags of both commands."""

    bundle: str
    overlays: list
    methods: list
    materials: list
    training: dict
    scoring: dict


def studies(folder):
    return {
        "breast": Study(
            "mmdx_decomposition",
            ["no_*.yaml"],
            ["inversion", "denoised", "pwls"],
            ["calcification", "air", "adipose", "fibroglandular"],
            {"basis": "breast", "rescans": 0, "torsos": 16, "batch_size": 8, "patch_size": 80},
            {"basis": "breast", "torsos": 16, "compare": []},
        ),
        "sandstone": Study(
            "sandstone_decomposition",
            ["butterfly.yaml", "incept.yaml", "ablations/*.yaml"],
            ["inversion", "denoised"],
            ["quartz", "calcite", "pyrite", "pore"],
            {"scans": 128, "workers": 0, "cache": folder / "scans"},
            {"cache": folder / "scans"},
        ),
    }


def main(study, folder, steps, jobs):
    configs = find_bundle(study.bundle) / "configs"
    overlays = [path for pattern in study.overlays for path in sorted(configs.glob(pattern))]
    variants = {"whole": ([], 0), "whole, another seed": ([], 1)}
    variants |= {path.stem: ([path], 0) for path in overlays}

    def row(name):
        output, bundle, flags = folder / name, configs.parent, {"method": name}
        if name in variants:
            files, seed = variants[name]
            budget = {"max_steps": steps, "seed": seed}
            _run([configs / "train.json", *files], output_dir=output, **study.training, **budget)
            bundle, flags = output / "bundle", {}
        _run([bundle / "configs/evaluate.json"], output_dir=output, **study.scoring, **flags)
        scores = json.loads((output / "metrics.json").read_bytes())
        decibels = [f"{scores[key]['psnr']:.1f}" for key in (*study.materials, "mean")]
        return name, *decibels, f"{scores['mean']['ssim']:.3f}"

    print_heading(f"PSNR after {steps} steps", *study.materials, "mean", "SSIM")
    with ThreadPoolExecutor(jobs) as pool:
        for cells in pool.map(row, [*study.methods, *variants]):
            print_row(*cells)


def _run(configs, **flags):
    flags = {"config_file": list(map(str, configs)), **flags}
    words = [f"--{name}={value}" for name, value in flags.items()]
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *words], stdout=2, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies(Path()))
    parser.add_argument("folder", type=Path, help="for the trained bundles")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=1, help="trainings at a time")
    options = parser.parse_args()
    main(studies(options.folder)[options.study], options.folder, options.steps, options.jobs)
