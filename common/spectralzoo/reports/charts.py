"""The pictures of a classification report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from spectralzoo.analysis.comparison import Predictions, Truth
from spectralzoo.analysis.roc import Floats, Indices, roc_curve
from spectralzoo.reports.sections import Picture, drawing

_MARKERS = "os^Dv<>P"


def roc_chart(
    truth: Truth, models: Mapping[str, Predictions], readers: Mapping[str, Any] | None = None
) -> Picture:
    """Each model's ROC curve, and each reader's point by its sensitivity and specificity."""
    picture = Picture("ROC curves")
    with drawing(picture, 5.6, 4.0) as figure:
        axes = _unit_square(figure, "1 - specificity", "Sensitivity")
        for model in models.values():
            axes.plot(*roc_curve(truth.labels, model.probabilities))
        points = {
            name: (1 - point["specificity"], point["sensitivity"])
            for name, point in (readers or {}).items()
            if None not in (point["specificity"], point["sensitivity"])
        }
        for index, point in enumerate(points.values()):
            axes.plot(*point, _MARKERS[index % len(_MARKERS)], color="black", clip_on=False)
        _legend(figure, axes, [*models, *points])
    return picture


def calibration_chart(calibrations: Mapping[str, Any]) -> Picture:
    """Each model's observed frequency against the probability that it stated."""
    picture = Picture("Calibration curves")
    with drawing(picture, 5.6, 4.0) as figure:
        axes = _unit_square(figure, "Stated probability", "Observed frequency")
        for bins in calibrations.values():
            axes.plot(bins["stated"], bins["observed"], marker=".")
        _legend(figure, axes, list(calibrations))
    return picture


def embedding_chart(
    points: Mapping[str, Floats], labels: Indices, classes: Sequence[str]
) -> Picture:
    """One scatter plot of points (cases, 2) for each model, coloured by class."""
    picture = Picture("t-SNE of each model's features")
    columns = min(len(points), 4)
    rows = math.ceil(len(points) / columns)
    with drawing(picture, 2.6 * columns + 0.9, 2.7 * rows) as figure:
        for index, (name, plane) in enumerate(points.items(), start=1):
            axes = figure.add_subplot(rows, columns, index, title=name, xticks=[], yticks=[])
            for label in range(len(classes)):
                marker = _MARKERS[label % len(_MARKERS)]
                axes.plot(*plane[labels == label].T, marker, markersize=3, alpha=0.7)
        figure.legend(axes.lines, classes, loc="outside right upper", title="Label")
    return picture


def attention_chart(
    images: Sequence[NDArray[Any]],
    titles: Sequence[str],
    heat: Mapping[str, NDArray[Any]],
    captions: Mapping[str, Sequence[str]],
    window: Sequence[float] | None,
) -> Picture:
    """A row of 2D images, and under it a row for each model with its heat, in [0, 1], on them."""
    picture = Picture("Grad-CAM on the scan")
    low, high = window or (None, None)
    with drawing(picture, 1.5 * len(images) + 0.3, 1.65 * (len(heat) + 1)) as figure:
        grid = figure.subplots(len(heat) + 1, len(images), squeeze=False)
        for row, name in zip(grid, [None, *heat], strict=True):
            row[0].set_ylabel("Scan" if name is None else name)
            for index, (axes, image) in enumerate(zip(row, images, strict=True)):
                axes.imshow(image, cmap="gray", vmin=low, vmax=high, aspect="auto")
                axes.set(xticks=[], yticks=[], frame_on=False, box_aspect=1)
                axes.set_title((titles if name is None else captions[name])[index], fontsize=8)
                if name is not None:
                    hot = heat[name][index]
                    alpha = 0.6 * (2 * hot).clip(0, 1)
                    axes.imshow(hot, cmap="turbo", vmin=0, vmax=1, alpha=alpha, aspect="auto")
    return picture


def _unit_square(figure: Any, x_label: str, y_label: str) -> Any:
    limits = (-0.01, 1.01)
    axes = figure.add_subplot(xlim=limits, ylim=limits, xlabel=x_label, ylabel=y_label, aspect=1)
    axes.plot([0, 1], [0, 1], "-", color="0.8", linewidth=1)
    return axes


def _legend(figure: Any, axes: Any, names: Sequence[str]) -> None:
    short = [name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}" for name in names]
    figure.legend(axes.lines[1:], short, loc="outside right upper", fontsize=8)
