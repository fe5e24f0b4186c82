"""ROC statistics for cases that may share a patient.

Throughout, `labels` are class indices, shape (cases,); `probabilities` have the shape
(cases, classes); and `patients` are indices from 0, shape (cases,). Beyond two classes, a figure
is the mean over the classes, each against the rest.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]

_BLOCK_VALUES = 1 << 19


def positive_classes(labels: Indices, classes: int) -> list[int]:
    """The classes that are scored against the rest: the second of two, or all that occur."""
    return [1] if classes == 2 else np.unique(labels).tolist()


class WeightedAuroc:
    """The AUROC under any weights on the cases. It sorts once, so a resample costs one pass."""

    def __init__(self, labels: Indices, probabilities: Floats) -> None:
        self._rankings = []
        for positive in positive_classes(labels, probabilities.shape[1]):
            scores = probabilities[:, positive]
            order = np.argsort(scores)
            negatives, positives = (
                order[labels[order] != positive],
                order[labels[order] == positive],
            )
            below = np.searchsorted(scores[negatives], scores[positives], side="left")
            not_above = np.searchsorted(scores[negatives], scores[positives], side="right")
            self._rankings.append((negatives, positives, below, not_above))

    def __call__(self, weights: Floats) -> Floats:
        """One AUROC for each row of `weights` (samples, cases); NaN where a class has none."""
        areas = []
        for negatives, positives, below, not_above in self._rankings:
            passed = np.pad(weights.take(negatives, axis=1).cumsum(axis=1), [(0, 0), (1, 0)])
            own = weights.take(positives, axis=1)
            wins = (own * (passed.take(below, axis=1) + passed.take(not_above, axis=1))).sum(axis=1)
            with np.errstate(invalid="ignore"):
                areas.append(wins / (2 * own.sum(axis=1) * passed[:, -1]))
        return np.mean(areas, axis=0)


def auroc(labels: Indices, probabilities: Floats) -> float:
    """The area under the ROC curve, with a tie counted as half. NaN for a single class."""
    return float(WeightedAuroc(labels, probabilities)(np.ones((1, len(labels))))[0])


def patient_resamples(patients: Indices, samples: int, seed: int) -> Iterator[Floats]:
    """How often each case is drawn in bootstrap samples of patients, in blocks (some, cases)."""
    rng, count = np.random.default_rng(seed), int(patients.max()) + 1
    block = max(1, _BLOCK_VALUES // len(patients))
    for start in range(0, samples, block):
        draws = rng.integers(count, size=(min(block, samples - start), count))
        counts = np.array([np.bincount(draw, minlength=count) for draw in draws], dtype=float)
        yield counts.take(patients, axis=1)


def delong_p(labels: Indices, first: Floats, second: Floats, patients: Indices) -> float:
    """The two-sided p-value for equal AUROCs of two models on the same cases.

    With one case a patient this is DeLong's test (Biometrics 44:837, 1988). Otherwise each
    patient's terms are summed before they are squared (Obuchowski, Biometrics 53:567, 1997).
    NaN for a single class, or if a class has only one patient.
    """
    if labels.min() == labels.max():
        return np.nan
    terms = _influence(labels, first) - _influence(labels, second)
    for label in np.unique(labels):
        members = labels == label
        count = len(np.unique(patients[members]))
        if count < 2:
            return np.nan
        terms[members] = (terms[members] - terms[members].mean()) * np.sqrt(count / (count - 1))
    error = np.linalg.norm(np.bincount(patients, terms))
    difference = abs(auroc(labels, first) - auroc(labels, second))
    if error < 1e-12:
        return float(difference < 1e-12)
    return float(2 * ndtr(-difference / error))


def _influence(labels: Indices, probabilities: Floats) -> Floats:
    """Each case's share of the AUROC: DeLong's placement value over the size of its side."""
    terms = np.zeros(len(labels))
    positives = positive_classes(labels, probabilities.shape[1])
    for positive in positives:
        scores, inside = probabilities[:, positive], labels == positive
        terms[inside] += _share_below(scores[inside], scores[~inside]) / inside.sum()
        terms[~inside] += (1 - _share_below(scores[~inside], scores[inside])) / (~inside).sum()
    return terms / len(positives)


def _share_below(scores: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    ranks = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return ranks / (2 * len(others))


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's step-down adjustment for several tests, in their own order. NaN stays NaN."""
    values = np.asarray(p_values, dtype=float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    adjusted = values.copy()
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def roc_curve(labels: Indices, probabilities: Floats) -> tuple[Floats, Floats]:
    """The false and the true positive rates along the curve, or along the classes' mean curve."""
    from sklearn import metrics

    curves = [
        metrics.roc_curve(labels == positive, probabilities[:, positive])[:2]
        for positive in positive_classes(labels, probabilities.shape[1])
    ]
    if len(curves) == 1:
        return curves[0]
    grid = np.linspace(0, 1, 501)
    mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
    return np.r_[0, grid], np.r_[0, mean]


def best_threshold(labels: Indices, probabilities: Floats) -> float:
    """The cut with the highest sensitivity plus specificity, midway between two cases.

    0.5 where there is nothing to choose: beyond two classes, or with one class or one score.
    """
    values = np.unique(probabilities[:, 1])
    if probabilities.shape[1] > 2 or len(np.unique(labels)) < 2 or len(values) < 2:
        return 0.5
    cuts = (values[1:] + values[:-1]) / 2
    negatives, positives = (probabilities[labels == label, 1] for label in (0, 1))
    youden = _share_below(cuts, negatives) - _share_below(cuts, positives)
    best = cuts[np.isclose(youden, youden.max())]
    return float(best[np.abs(best - 0.5).argmin()])


def calls(probabilities: Floats, threshold: float) -> Indices:
    """The class that each case is called: by the threshold for two, the likeliest beyond."""
    if probabilities.shape[1] > 2:
        return probabilities.argmax(axis=1)
    return (probabilities[:, 1] >= threshold).astype(np.int64)
