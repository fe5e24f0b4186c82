"""Write the table that both nodule models train on, and a control of plain lung in each crop.

``python -m tests.accuracy.plain_lung DIR`` gives ``DIR/nodules.csv`` and ``DIR/plain_lung.csv``.
The control keeps each crop's size, spacing, mask and label. Its lung is real, and the same in
every slice: vessels then end at the crop's faces, which shows its depth as plainly as can be.
"""

import csv
import sys
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from spectralzoo.io.tables import write_table

DATA = Path(__file__).resolve().parents[2].parent / "shared/data"

_CLEAR_PIXELS = 28


def write_tables(folder, data=DATA):
    chest = np.asarray(nibabel.load(data / "ct_train/lidc_0314.nii.gz").dataobj)
    smooth = ndimage.uniform_filter(chest.astype(np.float32), (7, 7, 1))
    is_body = np.dstack([ndimage.binary_fill_holes(cut > -400) for cut in smooth.T.swapaxes(1, 2)])
    is_lung = is_body & (smooth < -500)
    sites = np.argwhere(ndimage.minimum_filter(is_lung, (_CLEAR_PIXELS, _CLEAR_PIXELS, 1)))

    (folder / "plain_lung").mkdir(parents=True, exist_ok=True)
    rng, nodules, controls = np.random.default_rng(0), [], []
    with (data / "nodules/labels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    for row in rows:
        crop, (i, j, k) = nibabel.load(data / "nodules" / row["file"]), rng.choice(sites)
        across = i - round(float(row["centre_i"])) + np.arange(crop.shape[0])
        down = j - round(float(row["centre_j"])) + np.arange(crop.shape[1])
        lung = chest[..., k].take(across, 0, mode="clip").take(down, 1, mode="clip")
        plain = folder / "plain_lung" / Path(row["file"]).name
        nibabel.save(nibabel.Nifti1Image(np.dstack([lung] * crop.shape[2]), crop.affine), plain)
        facts = {name: row[name] for name in ("patient", "label", "diameter_mm", "contrast_used")}
        facts["mask"] = (data / "nodules" / row["mask"]).resolve()
        nodules.append({"image": (data / "nodules" / row["file"]).resolve(), **facts})
        controls.append({"image": plain.resolve(), **facts})
    write_table(folder / "nodules.csv", nodules)
    write_table(folder / "plain_lung.csv", controls)


if __name__ == "__main__":
    write_tables(Path(sys.argv[1]))
