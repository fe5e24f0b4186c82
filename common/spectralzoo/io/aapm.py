"""The arrays of the AAPM 2022 DL-Spectral CT challenge, whose breast phantom the paper uses."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError, reading

IMAGES = ("lowkVpImages", "highkVpImages")
MAPS = ("Phantom_Adipose", "Phantom_Fibroglandular", "Phantom_Calcification")


def read_aapm(folder: Path) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Pairs (n, 2, rows, columns) in 1/cm, and the tissues' maps (n, 3, rows, columns)."""
    files = {path.name.casefold(): path for path in folder.glob("*")}
    stack = None
    for channel, name in enumerate((*IMAGES, *MAPS)):
        path = files.get(f"{name}.npy.gz".casefold()) or files.get(f"{name}.npy".casefold())
        if path is None:
            raise InputError(f"{folder}: has no {name}.npy.gz; give the folder of the five arrays.")
        with (
            reading(path, "an array"),
            (gzip.open if path.suffix == ".gz" else open)(path, "rb") as f,
        ):
            array = np.load(f)
        if stack is None and array.ndim == 3:
            stack = np.empty((len(array), 5, *array.shape[1:]), np.float32)
        if stack is None or array.shape != stack[:, 0].shape or not np.isfinite(array).all():
            raise InputError(
                f"{path}: has the shape {array.shape} or values that are not finite; "
                "all five arrays must be finite, and N x rows x columns alike."
            )
        stack[:, channel] = array
    assert stack is not None
    return stack[:, :2], stack[:, 2:]
