"""Train the sandstone baselines and ablations for equally many steps, and score them alike."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import monai.bundle

from tests.accuracy.rocks import MATERIALS
from tests.benchmarks.bench_sandstone import BUNDLE
from tests.benchmarks.yardstick import print_heading, print_row

CONFIGS = BUNDLE / "configs"


def main(folder, steps, cache):
    overlays = [CONFIGS / "butterfly.yaml", CONFIGS / "incept.yaml"]
    overlays += sorted(CONFIGS.glob("ablations/*.yaml"))
    variants = {
        "full": ([], 0),
        **{overlay.stem: ([overlay], 0) for overlay in overlays},
        "full, another seed": ([], 1),
    }
    print_heading(f"PSNR after {steps} steps", *MATERIALS, "mean")
    for method in ("inversion", "denoised"):
        print_row(method, *_psnr(BUNDLE, folder / method, cache, method=method))
    for name, (files, seed) in variants.items():
        budget = {"max_steps": steps, "scans": 64, "seed": seed}
        _run([CONFIGS / "train.json", *files], output_dir=folder / name, cache=cache, **budget)
        bundle = folder / name / "bundle"
        print_row(name, *_psnr(bundle, folder / name, cache))


def _psnr(bundle, output, cache, **flags):
    _run([bundle / "configs/evaluate.json"], output_dir=output, scans=32, cache=cache, **flags)
    scores = json.loads((output / "metrics.json").read_text())
    return [f"{scores[name]['psnr']:.1f}" for name in (*MATERIALS, "mean")]


def _run(configs, **flags):
    with redirect_stdout(sys.stderr):
        monai.bundle.run(config_file=list(map(str, configs)), **flags)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the trained bundles")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="for simulated scans")
    options = parser.parse_args()
    main(options.folder, options.steps, options.cache or options.folder / "scans")
