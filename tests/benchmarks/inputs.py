"""Inputs of any length, at sizes that nothing was tuned to. Each returns a command's flags."""

from functools import cache

import nibabel
import numpy as np
import tifffile

from spectralzoo.io.tables import write_table
from spectralzoo.simulation.torso import simulate_torso_scan
from spectralzoo.workflows import demo
from tests.accuracy import rocks
from tests.io.synthetic import save_nifti
from tests.physics.phantoms import distances, grid_about


def scan(folder, slices, size=440):
    hu = _torso(size)[np.arange(slices) * 10 // slices].T
    affine = grid_about(0, hu.shape, np.diag([-400 / size, -400 / size, 1]))
    return {"input": save_nifti(folder / "scan.nii.gz", hu, affine)}


def rods(folder, slices):
    demo.write_rods(folder, slices)
    pair = {"input": folder / "low.nii.gz", "input_high": folder / "high.nii.gz"}
    return {**pair, "energies": "100kVp,Sn140kVp", "rois": folder / "rois.csv"}


def core(folder, slices, shape=(420, 380)):
    images = rocks.drawn(rocks.cored(rocks.procedural((2, *shape)))).images
    (folder / "core").mkdir()
    for number, stack in enumerate(images):
        repeated = stack[np.arange(slices) % 2]
        tifffile.imwrite(folder / f"core/bin_{number}.tif", repeated, photometric="minisblack")
    return {"input": folder / "core"}


def core_with_regions(folder, slices):
    flags, quartz = core(folder, slices), rocks.cored(rocks.procedural((2, 420, 380)))[0] == 1
    row, column = np.argwhere(np.lib.stride_tricks.sliding_window_view(quartz, (9, 9)).all((2, 3)))[
        0
    ]
    discs = [("pore", 6, 6), ("quartz", column + 4, row + 4)]
    rows = [{"material": m, "column": x, "row": y, "slice": 0, "radius": 3} for m, x, y in discs]
    write_table(folder / "rois.csv", rows)
    return {**flags, "rois": folder / "rois.csv"}


def nodules(folder, count):
    demo.write_nodules(folder, count)
    return {"input": folder / "cases.csv"}


def probabilities(folder, count):
    labels, scores = labels_and_scores(count)
    rows = (
        {"patient": number // 3, "label": label, "first": first, "second": second}
        for number, (label, first, second) in enumerate(zip(labels, *scores, strict=True))
    )
    write_table(folder / "probabilities.csv", rows)
    return {"input": folder / "probabilities.csv"}


def labels_and_scores(cases):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=cases)
    return labels, 1 / (1 + np.exp(-rng.normal(labels, size=(2, cases))))


def ball(folder, diameter_mm):
    shape, steps = (48, 48, 48), np.eye(3)
    affine = grid_about([30, 20, 0], shape, steps)
    voxels = distances(shape, affine, [30, 20, 0]) < diameter_mm / 2
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.uint8), affine), folder / "mask.nii.gz")
    return {"mask": folder / "mask.nii.gz"}


@cache
def _torso(size):
    return simulate_torso_scan(10, size=size, pixel_mm=400 / size, seed=11).astype(np.int16)
