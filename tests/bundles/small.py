"""Small inputs and settings for every bundle, of a patient whose name must not reach MLflow."""

import numpy as np
import tifffile

from spectralzoo.io.tables import write_table
from tests.accuracy import rocks
from tests.io.synthetic import ct_slice, save

NAME, ID, FOLDER = "Quillfeather^Zelda", "MRN90817263", "Zelda Quillfeather ward 9"
MARKS = ("quillfeather", "zelda", "90817263")

MAP_BUNDLES = ("dect_generation", "mmdx_decomposition", "sandstone_decomposition")
CLASSIFIERS = ("downstream_diagnosis", "rawdata_nodule_classification")
SPACING_MM = (1.0, 1.0, 1.0)

_SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 4


def crop(index):
    """A ball of water in lung, (slices, rows, columns), which is large if `index` is odd."""
    distance = np.linalg.norm(np.indices((8, 24, 24)).T - [3.5, 11.5, 11.5], axis=-1).T
    noise = np.random.default_rng(index).normal(0, 20, distance.shape)
    return (np.where(distance < 2 + 5 * (index % 2), 0, -850) + noise).round()


def write_inputs(folder, cases=10):
    """Write ``cases.csv`` with its DICOM series, and a ``core`` with its ``labels.tif``."""
    rows = []
    for index, split in enumerate(_SPLITS * (cases // len(_SPLITS))):
        tags = {"PatientName": NAME, "PatientID": ID, "SeriesDescription": NAME}
        images = [
            ct_slice([0, 0, z], spacing=SPACING_MM[1:], hu=hu, SliceThickness=1, **tags)
            for z, hu in enumerate(crop(index))
        ]
        row = {"image": save(folder / f"{ID}_{index}", images), "id": f"{ID}_{index}"}
        row |= {"patient": f"{NAME}{index}", "label": index % 2, "split": split}
        rows.append({**row, "x_mm": 11.5, "y_mm": 11.5, "z_mm": 3.5, ID: index % 2})
    write_table(folder / "cases.csv", rows)
    rock = rocks.drawn(rocks.procedural((2, 48, 48)))
    rock.save(folder / "core")
    tifffile.imwrite(folder / "labels.tif", rock.fractions.argmax(axis=0).astype(np.uint8))


def training_flags(bundle, folder):
    """Flags that make a training cheap, on the inputs in `folder`."""
    if bundle in CLASSIFIERS:
        return {"input": folder / "cases.csv", "cache": folder / f"cache_{bundle}"}
    if bundle == "sandstone_decomposition":
        data = {"input": folder / "core", "labels": folder / "labels.tif"}
        return {**data, "batch_size": 2, "patch_size": 32, "hrnet_steps": 2}
    return {"torsos": 1, "batch_size": 2, "patch_size": 64}
