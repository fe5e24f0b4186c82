"""Train several models on the same folds, and test each against its baseline."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from spectralzoo.analysis.comparison import Predictions, compare_models
from spectralzoo.io.case_table import CaseTable
from spectralzoo.io.cases import digest, folder_name
from spectralzoo.io.errors import InputError
from spectralzoo.io.files import file_sha256
from spectralzoo.reports import charts, findings
from spectralzoo.reports.sections import Section
from spectralzoo.reports.summary import provenance, read_json, write_json
from spectralzoo.workflows import ranks
from spectralzoo.workflows.classification.examples import Examples, read_examples
from spectralzoo.workflows.classification.model import Model, data_key, export_bundle, fit
from spectralzoo.workflows.classification.recipe import Recipe
from spectralzoo.workflows.classification.results import (
    PREDICTIONS,
    REPORT,
    STATISTICS,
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
from spectralzoo.workflows.classification.splits import make_folds
from spectralzoo.workflows.classification.trained import weights_record
from spectralzoo.workflows.inferer import load_weights
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.tracking.artifacts import log_bundle
from spectralzoo.workflows.tracking.run import Run, recording
from spectralzoo.workflows.training.checkpoint import write_tensors
from spectralzoo.workflows.training.export import state_with
from spectralzoo.workflows.unfinished import deciding_settings

EXTERNAL_PREDICTIONS = "external_predictions.csv"

_WEIGHTS, _FACTS = "model.pt", "training.json"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    """One model of a study: the recipe with `entries` changed.

    Attributes:
        baseline: The arm to test this one against.
        weights_of: Entries to set to the file of weights of an earlier arm, from the same fold.
    """

    name: str
    entries: Mapping[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    weights_of: Mapping[str, str] = field(default_factory=dict)


class Study:
    """Trains each arm on each fold, and writes the report. A second run trains what is missing.

    Args:
        recipe: A ``train.json``.
        analyses: They make the report's further sections.
        external: A second table, on which each arm is scored by the mean of its folds' networks.
        notes: Sentences to stand beside the finding.
    """

    def __init__(
        self,
        recipe: Recipe,
        cases: CaseTable,
        arms: Sequence[Arm],
        analyses: Sequence[Analysis] = (),
        external: CaseTable | None = None,
        title: str = "Study",
        notes: Sequence[str] = (),
    ) -> None:
        self.recipe = recipe.where(classes=list(cases.classes))
        self.cases, self.external = cases, external
        self.arms = {arm.name: arm for arm in arms}
        self.analyses, self.title, self.notes = analyses, title, notes
        part = self.recipe.build()
        self.store = OutputStore(Path(part("output_dir")))
        self.folds = make_folds(cases, part("folds"), part("seed"))
        self._weights: dict[tuple[str, int], Path] = {}
        self._examples: dict[str, Examples] = {}
        self._shared: dict[str, Examples] = {}

    def run(self) -> None:
        self._check()
        views = [self._recipe(name).build()("reader").description for name in self.arms]
        notes = [*self.notes, *class_notes(self.cases), *dict.fromkeys(views)]
        with recording("study", resumable=True) as run:
            predictions, external = self._predict()
            if ranks.is_first():
                self._report(predictions, external, notes, run)
                self._log_bundles(run)

    def _predict(self) -> tuple[dict[str, Predictions], dict[str, Predictions]]:
        """Train each arm, and return its predictions for the table and for the external one."""
        self._examples = {name: self._read(name, self.cases) for name in self.arms}
        unseen = (
            {name: self._read(name, self.external) for name in self.arms} if self.external else {}
        )
        predictions, external = {}, {}
        for name, examples in self._examples.items():
            inside, outside, thresholds = [], [], []
            for index in range(len(self.folds)):
                self._train(name, index)
                model, _ = self._trained(name, index)
                inside.append(model.predict(examples))
                outside += [model.predict(unseen[name]).probabilities] if unseen else []
                thresholds.append(model.threshold)
            predictions[name] = pooled(inside, self.folds)
            if unseen:
                external[name] = Predictions.at(
                    np.mean(outside, axis=0), float(np.mean(thresholds))
                )
        return predictions, external

    def _check(self) -> None:
        """Refuse now what would otherwise stop the study after hours."""
        self.store.check_replaceable(REPORT, STATISTICS, PREDICTIONS, EXTERNAL_PREDICTIONS)
        if len(set(self.cases.labels[np.concatenate([fold.test for fold in self.folds])])) < 2:
            raise InputError(
                f"{self.cases.table.path}: the test cases have fewer than two classes; "
                "add patients, or change the split."
            )
        if self.external and (shared := set(self.cases.files) & set(self.external.files)):
            raise InputError(
                f"{self.external.table.path}: {min(shared)} is in --input too; "
                "delete the rows that the two tables share."
            )
        for name, arm in self.arms.items():
            if not arm.weights_of:
                self._recipe(name).build()("training")

    def _recipe(self, name: str, fold: int | None = None) -> Recipe:
        arm = self.arms[name]
        recipe = self.recipe.where(**arm.entries)
        if fold is None:
            return recipe
        earlier = {entry: self._weights[other, fold] for entry, other in arm.weights_of.items()}
        return recipe.where(**earlier, trial=f"{name}, fold {fold + 1}")

    def _read(self, name: str, cases: CaseTable) -> Examples:
        """An arm's examples, held once for all the arms that read the same."""
        part = self._recipe(name).build()
        examples = read_examples(cases, part("reader"), Path(part("cache")))
        return self._shared.setdefault(digest(examples.keys, examples.labels.tolist()), examples)

    def _train(self, name: str, index: int) -> None:
        recipe, examples, fold = self._recipe(name, index), self._examples[name], self.folds[index]
        settings = deciding_settings(recipe.where(bundle_root=None).entries)  # A bundle may move.
        state = digest(
            provenance(recipe.entries["_meta_"], None),
            json.dumps(settings, sort_keys=True, default=_content),
            data_key(examples, fold),
        )
        store, title = OutputStore(self.store.root / "trainings"), f"{name}_fold{index + 1}"
        claim = partial(store.claim, folder_name([title]), digest(title))
        with claim() as folder:
            is_current = folder.is_current(state)
        if ranks.agreed(is_current):
            logger.info("Up to date: %s", folder.path)
        else:
            logger.info("Training %s, fold %d of %d", name, index + 1, len(self.folds))
            model, facts = fit(recipe, examples, fold)
            if ranks.is_first():
                record = weights_record(recipe, model.threshold)
                with claim() as folder, folder.replace(state) as empty:
                    write_tensors(empty / _WEIGHTS, state_with(model.network, record))
                    write_json(empty / _FACTS, {**facts, "threshold": model.threshold})
            ranks.wait()
        self._weights[name, index] = folder.path / _WEIGHTS

    def _trained(self, name: str, index: int) -> tuple[Model, Examples]:
        examples, weights = self._examples[name], self._weights[name, index]
        part = self._recipe(name, index).where(**{"validate#dataset": examples}).build()
        model = Model(part("validate#evaluator"), read_json(weights.with_name(_FACTS))["threshold"])
        load_weights(model.network, weights, model.evaluator.state.device)
        return model, examples

    def _log_bundles(self, run: Run) -> None:
        """Give the run each arm's first fold as a bundle."""
        for name in self.arms if run.files else ():
            facts = read_json(self._weights[name, 0].with_name(_FACTS))
            with TemporaryDirectory() as folder:
                model, _ = self._trained(name, 0)
                bundle = export_bundle(self._recipe(name, 0), model, facts, Path(folder))
                log_bundle(run, bundle, f"models/{folder_name([name])}")

    def _report(
        self,
        predictions: dict[str, Predictions],
        external: dict[str, Predictions],
        notes: Sequence[str],
        run: Run,
    ) -> None:
        columns = {**split_column(self.cases, self.folds), **self._columns(predictions)}
        write_predictions(self.store, self.cases, columns)
        analyses = list(self.analyses)
        if self.external:
            write_predictions(
                self.store, self.external, self._columns(external), EXTERNAL_PREDICTIONS
            )
            analyses.insert(0, partial(_external_section, self.external, external))
        remarks = [note for examples in self._examples.values() for note in example_notes(examples)]
        tests = [fold.test for fold in self.folds]
        results = Results(
            self.cases,
            np.sort(np.concatenate(tests)),
            predictions,
            {name: arm.baseline for name, arm in self.arms.items() if arm.baseline},
            tests,
            self._trained,
            [design_note(self.cases, self.folds), *notes],
            list(dict.fromkeys(remarks)),
        )
        facts = provenance(self.recipe.entries["_meta_"], None)
        write_report(self.store, self.title, results, analyses, facts, run=run)

    def _columns(self, predictions: Mapping[str, Predictions]) -> dict[str, Any]:
        return {
            heading: cells
            for name, found in predictions.items()
            for heading, cells in probability_columns(
                name, self.cases.classes, found.probabilities
            ).items()
        }


def _external_section(
    cases: CaseTable, predictions: Mapping[str, Predictions], results: Results
) -> Section:
    statistics = compare_models(cases.truth, predictions, results.baselines)
    text = f"On {len(cases)} cases of another table. {findings.finding(statistics)}"
    tables = [findings.score_table(statistics["models"])]
    tables += [findings.comparison_table(statistics["comparisons"])] * bool(results.baselines)
    picture = charts.roc_chart(cases.truth, predictions)
    return Section("External test", [text], tables, [picture], {"external": statistics})


def _content(value: object) -> str:
    """A setting that JSON cannot hold; a file counts by what is in it."""
    return file_sha256(value) if isinstance(value, Path) and value.is_file() else repr(value)
