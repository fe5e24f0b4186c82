"""The sections that report on a network which turns images into images."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from spectralzoo.reports.sections import Picture, Section, TextTable, drawing

Images = NDArray[np.float32]


def scores_section(scores: Mapping[str, float]) -> Section:
    rows = [[name, f"{value:.5g}"] for name, value in scores.items()]
    return Section("Scores", tables=[TextTable(["Score", "Value"], rows)])


def example_section(
    inputs: Images, found: Images, truth: Images | None, channels: Sequence[str]
) -> Section:
    """One example's images, each (channels, rows, columns). A column of maps has one scale."""
    rows = {"input": inputs, "result": found} | ({} if truth is None else {"truth": truth})
    scaled_by = found if truth is None else truth
    width = max(map(len, rows.values()))
    picture = Picture("Example")
    with drawing(picture, 1.9 * width, 2.0 * len(rows)) as figure:
        grid = figure.subplots(len(rows), width, squeeze=False)
        for axis in grid.flat:
            axis.set_axis_off()
        for axes, (kind, images) in zip(grid, rows.items(), strict=True):
            for index, (axis, image) in enumerate(zip(axes, images, strict=False)):
                is_input = kind == "input"
                low, high = np.quantile(inputs if is_input else scaled_by[index], [0, 0.999])
                axis.imshow(image, cmap="gray", vmin=low, vmax=max(high, low + 0.05))
                name = index + 1 if is_input or index >= len(channels) else channels[index]
                axis.set_title(f"{kind}: {name}")
    return Section("The first example", pictures=[picture])
