"""Tables of the real nodules: as they were cropped, and set into a real lung."""

import csv

import nibabel
import numpy as np

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.masks import read_mask

# Around the right lung of ct_test/chest_contrast, which holds no nodule: slices, rows, columns.
_LUNG = np.s_[:, 200:380, 70:250]


def write_pairs(shared_data, folder, step=1):
    """A table in which each crop is followed by itself in the middle of a lung; no masks."""
    lung = open_scan(shared_data / "ct_test/chest_contrast").read()[_LUNG].T.astype(np.int16)
    with (shared_data / "nodules/labels.csv").open() as file:
        nodules = list(csv.DictReader(file))[::step]
    rows = [("image", "x_mm", "y_mm", "z_mm")]
    for index, nodule in enumerate(nodules):
        path = shared_data / "nodules" / nodule["file"]
        crop = nibabel.load(path)
        size = np.array(crop.shape) + np.array([40, 40, 8])
        start = (np.array(lung.shape) - size) // 2
        volume = lung[tuple(map(slice, start, start + size, strict=True))].copy()
        volume[20:-20, 20:-20, 4:-4] = crop.dataobj
        affine = crop.affine.copy()
        affine[:, 3] = crop.affine @ [-20, -20, -4, 1]
        nibabel.save(nibabel.Nifti1Image(volume, affine), folder / f"{index}.nii")
        centre = read_mask(shared_data / "nodules" / nodule["mask"]).centre
        rows += [(path, *centre), (f"{index}.nii", *centre)]
    return write_rows(folder / "pairs.csv", rows)


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def probabilities(folder):
    with (folder / "predictions.csv").open() as file:
        return np.array([float(row["probability"]) for row in csv.DictReader(file)])
