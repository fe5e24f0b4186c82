"""Score classifiers on the same cases, and test each against its baseline.

The results are plain dictionaries in the form of ``statistics.json``, with None for a figure that
the cases cannot give.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spectralzoo.analysis import roc
from spectralzoo.analysis.roc import Floats, Indices

RATES = ("accuracy", "sensitivity", "specificity")
PERMUTATIONS = 10_000

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Truth:
    """Each case's class, as an index into `classes`, and its patient, by any name."""

    classes: tuple[str, ...]
    labels: Indices
    patients: NDArray[Any]

    def __getitem__(self, cases: NDArray[Any]) -> Truth:
        return Truth(self.classes, self.labels[cases], self.patients[cases])

    @property
    def patient_indices(self) -> Indices:
        """Numbered in the order of the cases, so that no resample depends on a name or a path."""
        seen: dict[object, int] = {}
        return np.array([seen.setdefault(name, len(seen)) for name in self.patients.tolist()])


@dataclass(frozen=True)
class Predictions:
    """A model's probabilities (cases, classes), and the class that it calls each case."""

    probabilities: Floats
    calls: Indices

    @classmethod
    def at(cls, probabilities: Floats, threshold: float) -> Predictions:
        return cls(probabilities, roc.calls(probabilities, threshold))

    def __getitem__(self, cases: NDArray[Any]) -> Predictions:
        return Predictions(self.probabilities[cases], self.calls[cases])


def compare_models(
    truth: Truth,
    models: Mapping[str, Predictions],
    baselines: Mapping[str, str],
    samples: int = 2000,
    seed: int = 0,
) -> dict[str, Any]:
    """Each model's scores under ``models``, and its test under ``comparisons``.

    Args:
        baselines: For each model that is tested, the model to test it against.
        samples: Bootstrap samples of patients, the same for every model.
    """
    patients = truth.patient_indices
    scorers = {name: _Scorer(truth, model) for name, model in models.items()}
    found = {name: scorer(np.ones((1, len(patients))))[0] for name, scorer in scorers.items()}
    blocks = [
        [scorer(weights) for scorer in scorers.values()]
        for weights in roc.patient_resamples(patients, samples, seed)
    ]
    resampled = dict(zip(models, np.concatenate(blocks, axis=1), strict=True))

    scores: dict[str, Any] = {name: {} for name in models}
    for name, model in models.items():
        for index, score in enumerate(("auroc", *RATES)):
            scores[name][score] = _number(found[name][index])
            scores[name][f"{score}_ci"] = _interval(resampled[name][:, index])
        scores[name]["calibration"] = calibration(truth.labels, model.probabilities)

    p_values = [
        roc.delong_p(truth.labels, models[name].probabilities, models[base].probabilities, patients)
        for name, base in baselines.items()
    ]
    comparisons = {}
    for (name, base), p, adjusted in zip(
        baselines.items(), p_values, roc.holm(p_values), strict=True
    ):
        gains = scorers[name].shares - scorers[base].shares
        comparisons[name] = {
            "baseline": base,
            "auroc_difference": _number(found[name][0] - found[base][0]),
            "auroc_difference_ci": _interval((resampled[name] - resampled[base])[:, 0]),
            "delong_p": _number(p),
            "delong_p_adjusted": _number(adjusted),
            "permutation_p": dict(zip(RATES, _permutation_p(gains, patients, seed), strict=True)),
        }
    counts = np.bincount(truth.labels, minlength=len(truth.classes)).tolist()
    return {
        "cases": len(patients),
        "patients": int(patients.max()) + 1,
        "classes": dict(zip(truth.classes, counts, strict=True)),
        "models": scores,
        "comparisons": comparisons,
    }


def calibration(labels: Indices, probabilities: Floats) -> dict[str, Any]:
    """The Brier score, and the stated against the observed frequency in ten equal bins.

    Two classes are binned by the second's probability; more, by that of the likeliest.
    """
    if probabilities.shape[1] == 2:
        stated, happened = probabilities[:, 1], labels == 1
        brier = np.mean((stated - happened) ** 2)
    else:
        stated, happened = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
        brier = np.mean(((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(axis=1))
    bins = np.minimum((stated * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    counts, stated_sums, observed_sums = (np.bincount(bins, w) for w in (None, stated, happened))
    filled = counts > 0
    return {
        "brier": float(brier),
        "expected_error": float(np.abs(stated_sums - observed_sums).sum() / len(labels)),
        "stated": (stated_sums[filled] / counts[filled]).tolist(),
        "observed": (observed_sums[filled] / counts[filled]).tolist(),
        "cases": counts[filled].tolist(),
    }


def operating_point(
    truth: Truth, calls: Indices, models: Mapping[str, Predictions]
) -> dict[str, Any]:
    """A reader's rates, and each model's sensitivity at that reader's specificity.

    Args:
        calls: The class that the reader gave each case, or -1 for a case not read.
    """
    read = calls >= 0
    truth, calls = truth[read], calls[read]
    as_model = Predictions(np.eye(len(truth.classes))[calls], calls)
    scores = compare_models(truth, {"reader": as_model}, {})["models"]["reader"]
    point = {key: value for key, value in scores.items() if key.startswith(RATES)}
    matched: dict[str, float | None] = dict.fromkeys(models)
    if len(np.unique(truth.labels)) > 1:
        for name, model in models.items():
            false, true = roc.roc_curve(truth.labels, model[read].probabilities)
            matched[name] = float(np.interp(1 - point["specificity"] + 1e-9, false, true))
    return {"cases": int(read.sum()), **point, "model_sensitivity": matched}


class _Scorer:
    """A model's AUROC and its three rates under weights on the cases."""

    def __init__(self, truth: Truth, model: Predictions) -> None:
        self._auroc = roc.WeightedAuroc(truth.labels, model.probabilities)
        positives = np.array(roc.positive_classes(truth.labels, len(truth.classes)))
        is_class, is_called = truth.labels[:, None] == positives, model.calls[:, None] == positives
        is_right = (model.calls == truth.labels)[:, None]
        # Each rate is a mean over columns of hits among counted cases.
        self._counted = [np.ones_like(is_right) * 1.0, is_class * 1.0, ~is_class * 1.0]
        self._hits = [is_right * 1.0, is_class * is_called * 1.0, ~is_class * ~is_called * 1.0]

    def __call__(self, weights: Floats) -> Floats:
        """Shape (samples, 4) for weights (samples, cases)."""
        with np.errstate(invalid="ignore"):
            rates = [
                ((weights @ hits) / (weights @ counted)).mean(axis=1)
                for hits, counted in zip(self._hits, self._counted, strict=True)
            ]
        return np.stack([self._auroc(weights), *rates], axis=1)

    @property
    def shares(self) -> Floats:
        """What each case adds to each rate, shape (cases, 3)."""
        columns = [
            (hits / np.maximum(counted.sum(axis=0), 1)).mean(axis=1)
            for hits, counted in zip(self._hits, self._counted, strict=True)
        ]
        return np.stack(columns, axis=1)


def _permutation_p(gains: Floats, patients: Indices, seed: int) -> list[float]:
    """Two-sided p-values for sums of `gains` (cases, rates), swapping the models by patient."""
    by_patient = np.stack([np.bincount(patients, column) for column in gains.T], axis=1)
    # Patients who gain the same are swapped together, by one binomial draw.
    kinds, counts = np.unique(by_patient, axis=0, return_counts=True)
    swapped = np.random.default_rng(seed).binomial(counts, 0.5, (PERMUTATIONS, len(counts)))
    as_large = np.abs((counts - 2 * swapped) @ kinds) >= np.abs(counts @ kinds) - 1e-12
    return ((as_large.sum(axis=0) + 1) / (PERMUTATIONS + 1)).tolist()


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _interval(samples: Floats) -> list[float] | None:
    """The central 95%. A sample that lacks a class has no value, and is left out."""
    finite = samples[np.isfinite(samples)]
    return np.percentile(finite, [2.5, 97.5]).tolist() if finite.size else None
