"""Divide cases into training, validation and test, never parting a patient's cases."""

from dataclasses import dataclass

import numpy as np

from spectralzoo.analysis.roc import Indices
from spectralzoo.io.case_table import TEST, TRAIN, VALIDATION, CaseTable
from spectralzoo.io.errors import InputError

TEST_SHARE = 0.2
VALIDATION_SHARE = 1 / 8  # Of the rest, which makes 70/10/20.


@dataclass(frozen=True)
class Fold:
    """Indices of the table's rows."""

    train: Indices
    validation: Indices
    test: Indices


def make_folds(cases: CaseTable, folds: int, seed: int) -> list[Fold]:
    """One fold by the table's ``split`` or 70/10/20; or several, which test each case once."""
    everything = np.arange(len(cases))
    if cases.splits is not None:
        if folds > 1:
            raise InputError(
                f"{cases.table.path}: its split column and --folds {folds} both say what is "
                "tested; leave one of them out."
            )
        train, validation, test = map(cases.in_split, (TRAIN, VALIDATION, TEST))
        if len(validation):
            return [_checked(cases, Fold(train, validation, test))]
        return [with_validation(cases, train, test, seed)]
    if folds == 1:
        tests = [_draw(cases, everything, TEST_SHARE, seed)]
    else:
        dealt = np.full(len(cases), -1)
        patients = [rows for group in _by_class(cases, everything, seed) for rows in group]
        for turn, rows in enumerate(patients):
            dealt[rows] = turn % folds
        tests = [np.flatnonzero(dealt == fold) for fold in range(folds)]
    if not all(map(len, tests)):
        raise InputError(f"{cases.table.path}: has too few patients to test on; add more.")
    return [with_validation(cases, np.setdiff1d(everything, test), test, seed) for test in tests]


def with_validation(cases: CaseTable, rows: Indices, test: Indices, seed: int) -> Fold:
    """A fold that trains on `rows`, less an eighth of their patients for validation."""
    validation = _draw(cases, rows, VALIDATION_SHARE, seed)
    return _checked(cases, Fold(np.setdiff1d(rows, validation), validation, test))


def _draw(cases: CaseTable, rows: Indices, share: float, seed: int) -> Indices:
    """The rows of a share of each class's patients: at least one, and never the only one."""
    drawn = [
        row
        for group in _by_class(cases, rows, seed)
        for patient in group[: min(max(round(share * len(group)), 1), len(group) - 1)]
        for row in patient
    ]
    return np.array(sorted(drawn), dtype=np.int64)


def _by_class(cases: CaseTable, rows: Indices, seed: int) -> list[list[list[int]]]:
    """Each patient's rows, shuffled, and grouped by the rarest class that the patient has."""
    patients: dict[str, list[int]] = {}
    for row in rows.tolist():
        patients.setdefault(cases.patients[row], []).append(row)
    counts, members = np.bincount(cases.labels), list(patients.values())
    groups: list[list[list[int]]] = [[] for _ in cases.classes]
    for index in np.random.default_rng(seed).permutation(len(members)):
        labels = np.unique(cases.labels[members[index]])
        groups[labels[counts[labels].argmin()]].append(members[index])
    return groups


def _checked(cases: CaseTable, fold: Fold) -> Fold:
    absent = [name for n, name in enumerate(cases.classes) if n not in cases.labels[fold.train]]
    if absent:
        problem = f"no case of class {absent[0]} is left to train on"
    elif len(set(cases.labels[fold.validation])) < 2:
        problem = "the validation cases have fewer than two classes"
    else:
        return fold
    raise InputError(f"{cases.table.path}: {problem}; add patients, or change the split.")
