"""``train``, ``evaluate`` and ``inference`` for one classifier."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from monai.engines import SupervisedEvaluator

from spectralzoo.analysis.roc import best_threshold
from spectralzoo.io.case_table import TEST, CaseTable, class_name
from spectralzoo.io.errors import InputError
from spectralzoo.reports.summary import provenance
from spectralzoo.workflows.classification.examples import (
    failure,
    read_examples,
    read_usable_examples,
)
from spectralzoo.workflows.classification.model import UNFINISHED, Model, fit
from spectralzoo.workflows.classification.recipe import Recipe
from spectralzoo.workflows.classification.results import (
    METRICS,
    PREDICTIONS,
    REPORT,
    Analysis,
    Results,
    design_note,
    example_notes,
    pooled,
    probability_columns,
    split_column,
    write_predictions,
    write_report,
)
from spectralzoo.workflows.classification.splits import make_folds, with_validation
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.training.export import BundleExport

_NAME = "model"

logger = logging.getLogger(__name__)


def train(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis] = ()) -> None:
    """Train by a ``train.json``, score the cases that were held out, and export the bundle.

    With several ``folds``, the scores come from cross-validation, and the bundle from one more
    training on all the cases.
    """
    recipe = recipe.where(classes=list(cases.classes))
    part = recipe.build()
    store = _store(part("output_dir"), PREDICTIONS, METRICS, REPORT, UNFINISHED)
    exporter = partial(BundleExport, bundle_root=part("bundle_root"), output_dir=store.root)
    exporter(part("training").export.network, entries={})  # Each refuses bad settings when built.
    folds = make_folds(cases, part("folds"), part("seed"))
    examples = read_examples(cases, part("reader"), Path(part("cache")))

    first, facts = fit(recipe.where(trial="fold 1"), examples, folds[0], store)
    by_fold = [first.predict(examples)]
    for number, fold in enumerate(folds[1:], start=2):
        model, _ = fit(recipe.where(trial=f"fold {number}"), examples, fold, store)
        by_fold.append(model.predict(examples))
    final, found = first, pooled(by_fold, folds)
    if len(folds) > 1:
        rows = np.arange(len(cases))
        everything = with_validation(cases, rows, rows[:0], part("seed"))
        final, facts = fit(recipe.where(trial="all cases"), examples, everything, store)
        final.threshold = best_threshold(cases.labels, found.probabilities)

    entries = {name: part(name) for name in ("classes", *part("exported"))}
    threshold = {"threshold": final.threshold}
    export = exporter(final.network, entries=entries | threshold)
    export.save({**facts, "classes": ", ".join(cases.classes), **threshold})
    (store.root / UNFINISHED).unlink()
    logger.info("The trained bundle is %s", export.target)

    columns = probability_columns("probability", cases.classes, found.probabilities)
    write_predictions(store, cases, {**split_column(cases, folds), **columns})
    tests, notes = [fold.test for fold in folds], [design_note(cases, folds)]
    if not len(tests[0]):
        tests = [folds[0].validation]
        notes.append("With no test cases, these scores are of the validation cases, and flatter.")
    results = Results(
        cases,
        np.sort(np.concatenate(tests)),
        {_NAME: found},
        tests=tests[:1],
        trained=lambda *_: (first, examples),
        notes=[*notes, *example_notes(examples)],
    )
    made_by = provenance(recipe.entries["_meta_"], export.target / "models" / "model.pt")
    write_report(store, "Training", results, analyses, made_by | threshold, METRICS)


def evaluate(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis] = ()) -> None:
    """Score the weights of an ``inference.json`` on a table, or on its test rows if it has any."""
    part = recipe.build()
    store = _store(part("output_dir"), PREDICTIONS, METRICS, REPORT)
    model = trained_model(part("evaluator"), part("threshold"))
    examples = read_examples(cases, part("reader"), Path(part("cache")))
    found = model.predict(examples)
    notes = [f"The threshold is {model.threshold:.3f}."] * (len(cases.classes) == 2)
    scored = cases.in_split(TEST)
    if len(scored):
        notes.append("Only the rows whose split is test are scored.")
    else:
        scored = np.arange(len(cases))
    columns = probability_columns("probability", cases.classes, found.probabilities)
    write_predictions(store, cases, columns)
    notes += example_notes(examples)
    results = Results(
        cases, scored, {_NAME: found}, {}, [scored], lambda *_: (model, examples), notes
    )
    facts = {**provenance(recipe.entries["_meta_"], part("weights")), "threshold": model.threshold}
    write_report(store, "Evaluation", results, analyses, facts, METRICS)


def infer(recipe: Recipe, cases: CaseTable) -> None:
    """Write each row's probability by an ``inference.json``; then refuse any row that has none."""
    part = recipe.build()
    store = _store(part("output_dir"), PREDICTIONS)
    model = trained_model(part("evaluator"), part("threshold"))
    examples, failures = read_usable_examples(cases, part("reader"), Path(part("cache")))
    classes = list(map(class_name, part("classes")))
    probabilities = np.full((len(cases), len(classes)), np.nan)
    if len(examples):
        usable = np.setdiff1d(np.arange(len(cases)), list(failures))
        probabilities[usable] = model.predict(examples).probabilities
    columns: dict[str, Sequence[object]] = {
        **probability_columns("probability", classes, probabilities)
    }
    if failures:
        columns["error"] = [failures.get(index) for index in range(len(cases))]
    write_predictions(store, cases, columns)
    for note in example_notes(examples):
        logger.info("%s", note)
    logger.info("Wrote %s", store.root / PREDICTIONS)
    if failures:
        raise failure(cases, failures)


def _store(output_dir: str | Path, *names: str) -> OutputStore:
    store = OutputStore(Path(output_dir))
    store.check_replaceable(*names)
    return store


def trained_model(evaluator: SupervisedEvaluator, threshold: float) -> Model:
    """The model of an ``inference.json``'s evaluator."""
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a probability from 0 to 1, not {threshold}.")
    return Model(evaluator, threshold)
