"""The statistics, against scikit-learn, SciPy and the papers' formulas written out."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from spectralzoo.analysis import roc
from spectralzoo.analysis.comparison import (
    Predictions,
    Truth,
    calibration,
    compare_models,
    operating_point,
)


def two_columns(scores):
    return np.stack([1 - scores, scores], axis=1)


def model(rng, labels, skill=1.0):
    """Probabilities of two classes, rounded so that many are tied."""
    return two_columns(stats.norm.cdf(rng.normal(skill * (labels - 0.5))).round(1))


def truth_of(labels, patients=None):
    patients = np.arange(len(labels)) if patients is None else patients
    return Truth(tuple(map(str, range(labels.max() + 1))), labels, patients)


def wins(labels, probabilities):
    """For each positive and each negative case: 1, a half or 0."""
    scores = probabilities[:, 1]
    return (np.sign(scores[labels == 1][:, None] - scores[labels == 0]) + 1) / 2


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auroc_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=80)
    found, weights = model(rng, labels), next(roc.patient_resamples(np.arange(80), 3, seed))
    expected = [metrics.roc_auc_score(labels, found[:, 1], sample_weight=w) for w in weights]
    assert roc.WeightedAuroc(labels, found)(weights) == pytest.approx(expected)


def test_beyond_two_classes_scores_are_means_over_the_classes():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=90)
    found = np.array([rng.dirichlet(1 + np.eye(3)[label]) for label in labels])
    scores = compare_models(truth_of(labels), {"a": Predictions.at(found, 0.5)}, {})["models"]["a"]
    expected = metrics.roc_auc_score(labels, found, multi_class="ovr")
    assert scores["auroc"] == pytest.approx(expected)
    assert metrics.auc(*roc.roc_curve(labels, found)) == pytest.approx(expected, abs=0.005)
    recall = metrics.recall_score(labels, found.argmax(axis=1), average="macro")
    assert scores["sensitivity"] == pytest.approx(recall)
    negatives = metrics.multilabel_confusion_matrix(labels, found.argmax(axis=1))[:, 0]
    assert scores["specificity"] == pytest.approx(np.mean(negatives[:, 0] / negatives.sum(axis=1)))


@pytest.mark.parametrize("seed", range(5))
def test_with_one_case_a_patient_the_test_is_delongs(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=60)
    first, second = model(rng, labels), model(rng, labels, 0.5)
    gain = wins(labels, first) - wins(labels, second)
    variance = sum(np.var(gain.mean(axis), ddof=1) / gain.shape[1 - axis] for axis in (0, 1))
    expected = 2 * stats.norm.sf(abs(gain.mean()) / np.sqrt(variance))
    assert roc.delong_p(labels, first, second, np.arange(60)) == pytest.approx(expected)
    assert roc.delong_p(labels, first, first, np.arange(60)) == 1


def test_listing_each_patient_four_times_adds_no_evidence():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=50)
    models = {name: Predictions.at(model(rng, labels), 0.5) for name in "ab"}
    once, rows = compare_models(truth_of(labels), models, {"b": "a"}), np.arange(200) // 4
    copies = {name: found[rows] for name, found in models.items()}
    fourfold = compare_models(truth_of(labels[rows], rows), copies, {"b": "a"})
    assert fourfold["models"]["a"]["auroc_ci"] == pytest.approx(once["models"]["a"]["auroc_ci"])
    for key in ("delong_p", "permutation_p"):
        assert fourfold["comparisons"]["b"][key] == pytest.approx(once["comparisons"]["b"][key])


@pytest.mark.parametrize("classes", [2, 3])
def test_equal_models_are_told_apart_one_time_in_twenty_when_cases_share_patients(classes):
    rng, patients, p_values = np.random.default_rng(0), np.arange(240) // 3, []
    for _ in range(400):
        labels = rng.integers(classes, size=80)[patients]
        noise = rng.normal(size=(2, 80, classes))[:, patients] + rng.normal(0, 0.3, (2, 240, 1))
        first, second = np.eye(classes)[labels] + noise
        p_values.append(roc.delong_p(labels, first, second, patients))
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.08


def test_holm_steps_down_and_passes_over_a_test_that_could_not_be_made():
    adjusted = roc.holm([0.01, 0.04, np.nan, 0.03, 0.005])
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])
    assert roc.holm([0.6, 0.7]).tolist() == [1, 1]


def test_the_threshold_is_youdens_and_the_rates_are_taken_at_it():
    rng = np.random.default_rng(2)
    labels = rng.integers(2, size=200)
    found = model(rng, labels) ** 2
    at_best = Predictions.at(found, roc.best_threshold(labels, found))
    scores = compare_models(truth_of(labels), {"a": at_best}, {})["models"]["a"]
    false, true, _ = metrics.roc_curve(labels, found[:, 1])
    assert scores["sensitivity"] + scores["specificity"] - 1 == pytest.approx((true - false).max())
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, at_best.calls))
    exact = stats.binomtest(round(200 * scores["accuracy"]), 200).proportion_ci()
    assert scores["accuracy_ci"] == pytest.approx(list(exact), abs=0.015)


def test_the_permutation_test_of_accuracy_is_mcnemars():
    labels = np.arange(60) % 2
    first, second = labels.copy(), labels.copy()
    first[:12], second[12:16] = 1 - labels[:12], 1 - labels[12:16]
    models = {
        "a": Predictions.at(np.eye(2)[first], 0.5),
        "b": Predictions.at(np.eye(2)[second], 0.5),
    }
    test = compare_models(truth_of(labels), models, {"b": "a"})["comparisons"]["b"]
    assert test["permutation_p"]["accuracy"] == pytest.approx(
        stats.binomtest(4, 16).pvalue, abs=0.01
    )


def test_calibration_is_scikit_learns():
    rng = np.random.default_rng(3)
    stated = rng.random(300)
    labels = (rng.random(300) < stated**2).astype(int)
    found = calibration(labels, two_columns(stated))
    observed, mean = calibration_curve(labels, stated, n_bins=10)
    assert (found["observed"], found["stated"]) == (pytest.approx(observed), pytest.approx(mean))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(labels, stated))
    assert found["expected_error"] == pytest.approx(1 / 6, abs=0.04)


def test_a_reader_counts_only_on_the_cases_read():
    labels, calls = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 0, 0, 1, 1, 0, -1])
    found = Predictions.at(two_columns(np.array([0.1, 0.2, 0.3, 0.8, 0.9, 0.4, 0.0])), 0.5)
    point = operating_point(truth_of(labels), calls, {"a": found})
    assert (point["cases"], point["sensitivity"], point["specificity"]) == (6, 0.5, 0.75)
    assert point["model_sensitivity"] == {"a": 1.0}


def test_a_group_of_one_class_has_no_auroc_and_no_test():
    found = Predictions.at(two_columns(np.array([0.2, 0.7, 0.9])), 0.5)
    truth = Truth(("0", "1"), np.ones(3, int), np.arange(3))
    result = compare_models(truth, {"a": found, "b": found}, {"b": "a"})
    assert result["models"]["a"]["auroc"] is result["comparisons"]["b"]["delong_p"] is None
    assert result["models"]["a"]["sensitivity"] == pytest.approx(2 / 3)
