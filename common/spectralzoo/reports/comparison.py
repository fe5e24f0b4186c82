"""The MMDX paper's comparison figure: each method's maps of one slice, under the true ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

ZOOM_PX = 48


def save_comparison(
    path: Path,
    materials: Sequence[str],
    truth: NDArray[np.float32],
    methods: Mapping[str, NDArray[np.float32]],
) -> None:
    """Write a PNG with a row for each method, and a close-up of the last material.

    All maps are (materials, rows, columns). A column's scale runs from 0 to its true maximum.
    """
    from matplotlib.figure import Figure

    rows = {"truth": truth, **methods}
    peak = np.unravel_index(ndimage.gaussian_filter(truth[-1], 4).argmax(), truth.shape[1:])
    zoom = tuple(slice(max(at - ZOOM_PX // 2, 0), at + ZOOM_PX // 2) for at in peak)
    tops = np.maximum(truth.max(axis=(1, 2)), 0.05)
    titles = [f"{name}, 0 to {top:.2g}" for name, top in zip(materials, tops, strict=True)]

    figure = Figure((2.6 * (len(materials) + 1), 2.6 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(materials) + 1, squeeze=False)
    for axes, (method, maps) in zip(grid, rows.items(), strict=True):
        axes[0].set_ylabel(method)
        for axis, image, top in zip(axes, [*maps, maps[-1][zoom]], [*tops, tops[-1]], strict=True):
            axis.imshow(image, cmap="magma", vmin=0, vmax=top)
            axis.set(xticks=[], yticks=[])
    for axis, title in zip(grid[0], [*titles, f"{materials[-1]}, close up"], strict=True):
        axis.set_title(title)
    figure.savefig(path, format="png", dpi=110)
