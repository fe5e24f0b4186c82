"""Unlabelled pairs from a scanner with another calibration, and their hidden truth."""

import nibabel as nib
import numpy as np
import torch

from spectralzoo.io.basis_file import read_basis, write_basis
from spectralzoo.networks.baselines import DirectInversion
from spectralzoo.networks.mmdx import MMDX
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.energies import Energy
from spectralzoo.simulation.examples import FixedExamples
from spectralzoo.simulation.torso import procedural_anatomy
from spectralzoo.workflows.inferer import load_weights

ENERGIES = (Energy(80), Energy(140))


def write_scanner(folder, patients):
    """Write ``basis.yaml`` and ``pairs/``: 80 and 140 kVp, with a gain and an offset in each."""
    routine = load_basis()
    values = routine.at(ENERGIES) * [1.06, 0.97] + [12, -8]
    (folder / "pairs").mkdir(parents=True)
    measured = dict(zip(routine.materials, values.tolist(), strict=True))
    write_basis(folder / "basis.yaml", measured, ENERGIES, routine.iodine_mg_ml)
    examples = FixedExamples(procedural_anatomy(patients, 500), read_basis(folder / "basis.yaml"))
    for patient in range(patients):
        for name, image in zip(("low", "high"), examples[patient]["pair"].numpy(), strict=True):
            scan = nib.Nifti1Image(image.T[..., None], np.diag([-0.8, -0.8, 3, 1]))
            nib.save(scan, folder / f"pairs/{patient}_{name}.nii")


@torch.no_grad()
def hidden_psnr(folder, weights, patients):
    """The mean PSNR on other patients, of a file's MMDX and of the pseudo-labels."""
    basis = read_basis(folder / "basis.yaml")
    network = load_weights(MMDX(basis), weights, "cpu", prefix="decomposer.").eval()
    examples = FixedExamples(procedural_anatomy(patients, 900), basis)
    pairs, truth = (
        torch.stack([examples[index][key] for index in range(patients)])
        for key in ("pair", "fractions")
    )
    errors = (
        (method(pairs, torch.from_numpy(basis.pair_hu)) - truth).square().mean(dim=(0, 2, 3))
        for method in (network, DirectInversion(basis))
    )
    return [float(-10 * error.log10().mean()) for error in errors]
