"""Write the simulated scan of ``make demo``: ``python -m spectralzoo.workflows.demo FILE``."""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np

from spectralzoo.simulation.torso import simulate_torso_scan

_FIELD_OF_VIEW_MM = 409.6
_SLICE_MM = 5.0


def write_torso_scan(path: Path, slices: int = 48, size: int = 512, seed: int = 0) -> None:
    """Write a simulated torso at 120 kVp as a NIfTI file of whole HU."""
    pixel_mm = _FIELD_OF_VIEW_MM / size
    neck_to_waist = simulate_torso_scan(slices, size=size, pixel_mm=pixel_mm, seed=seed)
    hu = neck_to_waist[::-1]
    index_to_ras = np.diag([-pixel_mm, -pixel_mm, _SLICE_MM, 1])
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(hu.round().astype(np.int16).T, index_to_ras), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Simulate a torso scan.")
    parser.add_argument("file", type=Path, help="the NIfTI file to write")
    write_torso_scan(parser.parse_args().file)
