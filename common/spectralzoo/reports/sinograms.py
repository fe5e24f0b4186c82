"""Raw data at a glance."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Cut:
    """Line integrals across the channels, with the outline of `mask` if there is one.

    `span` gives the values of the first and the last of the vertical `axis`.
    """

    title: str
    values: NDArray[np.float32]
    axis: str
    span: tuple[float, float]
    mask: NDArray[np.float32] | None = None


def save_cuts(path: Path, cuts: Sequence[Cut], caption: Sequence[str]) -> None:
    """Write the cuts side by side as a PNG, with lines of text above them."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6 * len(cuts), 4.4), layout="constrained")
    for axes, cut in zip(figure.subplots(ncols=len(cuts), squeeze=False)[0], cuts, strict=True):
        extent = (-0.5, cut.values.shape[1] - 0.5, cut.span[1] + 0.5, cut.span[0] - 0.5)
        figure.colorbar(axes.imshow(cut.values, cmap="gray", aspect="auto", extent=extent))
        if cut.mask is not None and cut.mask.any() and min(cut.mask.shape) > 1:
            axes.contour(
                cut.mask, [0.5], colors="orange", linewidths=0.8, extent=extent, origin="upper"
            )
        axes.set(title=cut.title, xlabel="channel", ylabel=cut.axis)
    figure.suptitle("\n".join(caption), fontsize="small", wrap=True)
    figure.savefig(path, metadata={"Description": " ".join(caption)})
