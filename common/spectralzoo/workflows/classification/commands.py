"""``train``, ``evaluate`` and ``inference`` for one classifier."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from monai.engines import SupervisedEvaluator

from spectralzoo.analysis.roc import best_threshold
from spectralzoo.io.case_table import TEST, CaseTable, class_name
from spectralzoo.io.files import file_sha256
from spectralzoo.reports.summary import provenance
from spectralzoo.workflows import ranks
from spectralzoo.workflows.classification.examples import (
    failure,
    read_examples,
    read_usable_examples,
)
from spectralzoo.workflows.classification.model import Model, export_bundle, fit
from spectralzoo.workflows.classification.recipe import Recipe
from spectralzoo.workflows.classification.results import (
    METRICS,
    PREDICTIONS,
    REPORT,
    Analysis,
    Results,
    class_notes,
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
from spectralzoo.workflows.tracking.artifacts import log_bundle
from spectralzoo.workflows.tracking.run import Run, recording
from spectralzoo.workflows.training.export import BundleExport

_NAME = "model"

logger = logging.getLogger(__name__)


def train(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis] = ()) -> None:
    """Train by a ``train.json``, score the cases that were held out, and export the bundle.

    With several ``folds``, the scores come from cross-validation, and the bundle from one more
    training on all the cases.
    """
    with recording("train", resumable=True) as run:
        _train(recipe, cases, analyses, run)


def _train(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis], run: Run) -> None:
    recipe = recipe.where(classes=list(cases.classes))
    part = recipe.build()
    store = _store(part("output_dir"), PREDICTIONS, METRICS, REPORT)
    part("training")  # Each refuses bad settings when built.
    BundleExport(part("model"), part("bundle_root"), store.root, entries={})
    folds = make_folds(cases, part("folds"), part("seed"))
    meaning = [*class_notes(cases), part("reader").description]
    examples = read_examples(cases, part("reader"), Path(part("cache")))

    first, facts = fit(recipe.where(trial="fold 1") if folds[1:] else recipe, examples, folds[0])
    by_fold = [first.predict(examples)]
    for number, fold in enumerate(folds[1:], start=2):
        model, _ = fit(recipe.where(trial=f"fold {number}"), examples, fold)
        by_fold.append(model.predict(examples))
    final, found = first, pooled(by_fold, folds)
    if len(folds) > 1:
        rows = np.arange(len(cases))
        everything = with_validation(cases, rows, rows[:0], part("seed"))
        final, facts = fit(recipe, examples, everything)
        final.threshold = best_threshold(cases.labels, found.probabilities)

    if not ranks.is_first():
        return
    bundle = export_bundle(recipe, final, facts, store.root)
    logger.info("The trained bundle is %s", bundle)
    log_bundle(run, bundle)

    columns = probability_columns("probability", cases.classes, found.probabilities)
    write_predictions(store, cases, {**split_column(cases, folds), **columns})
    tests, notes = [fold.test for fold in folds], [design_note(cases, folds), *meaning]
    if not len(tests[0]):
        tests = [folds[0].validation]
        notes.append("With no test cases, these scores are of the validation cases, and flatter.")
    results = Results(
        cases,
        np.sort(np.concatenate(tests)),
        {_NAME: found},
        tests=tests[:1],
        trained=lambda *_: (first, examples),
        notes=notes,
        remarks=example_notes(examples),
    )
    made_by = provenance(recipe.entries["_meta_"], bundle / "models" / "model.pt")
    made_by["threshold"] = final.threshold
    write_report(store, "Training", results, analyses, made_by, METRICS, run)


def evaluate(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis] = ()) -> None:
    """Score the weights of an ``inference.json`` on a table, or on its test rows if it has any."""
    with recording("evaluate") as run:
        _evaluate(recipe, cases, analyses, run)


def _evaluate(recipe: Recipe, cases: CaseTable, analyses: Sequence[Analysis], run: Run) -> None:
    part = recipe.build()
    store = _store(part("output_dir"), PREDICTIONS, METRICS, REPORT)
    model = trained_model(part("evaluator"), part("threshold"))
    examples = read_examples(cases, part("reader"), Path(part("cache")))
    found = model.predict(examples)
    notes = [f"The threshold is {model.threshold:.3f}."] * (len(cases.classes) == 2)
    notes += [*class_notes(cases), part("reader").description]
    scored = cases.in_split(TEST)
    if len(scored):
        notes.append("Only the rows whose split is test are scored.")
    else:
        scored = np.arange(len(cases))
    columns = probability_columns("probability", cases.classes, found.probabilities)
    write_predictions(store, cases, columns)
    remarks = example_notes(examples)
    results = Results(
        cases, scored, {_NAME: found}, {}, [scored], lambda *_: (model, examples), notes, remarks
    )
    facts = {**provenance(recipe.entries["_meta_"], part("weights")), "threshold": model.threshold}
    write_report(store, "Evaluation", results, analyses, facts, METRICS, run)


def infer(recipe: Recipe, cases: CaseTable) -> None:
    """Write each row's probability by an ``inference.json``; then refuse any row that has none."""
    with recording("inference", only_if_asked=True) as run:
        _infer(recipe, cases, run)


def _infer(recipe: Recipe, cases: CaseTable, run: Run) -> None:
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
    meaning = [f"Each probability is of the class {classes[-1]}."] * (len(classes) == 2)
    for note in (*meaning, part("reader").description, *example_notes(examples)):
        logger.info("%s", note)
    logger.info("Wrote %s", store.root / PREDICTIONS)
    run.note({"weights_sha256": file_sha256(Path(part("weights")))})
    run.log({"cases": len(cases), "failed": len(failures)})
    if failures:
        raise failure(cases, failures)


def _store(output_dir: str | Path, *names: str) -> OutputStore:
    store = OutputStore(Path(output_dir))
    store.check_replaceable(*names)
    return store


def trained_model(evaluator: SupervisedEvaluator, threshold: float) -> Model:
    """The model of an ``inference.json``'s evaluator."""
    return Model(evaluator, threshold)
