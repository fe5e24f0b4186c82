"""What a command found, and the files in which it is written down."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spectralzoo.analysis.comparison import Predictions, Truth, compare_models
from spectralzoo.analysis.roc import Floats, Indices
from spectralzoo.io.case_table import TEST, TRAIN, VALIDATION, CaseTable
from spectralzoo.io.tables import column_name, write_table
from spectralzoo.reports import charts, findings
from spectralzoo.reports.pages import write_page
from spectralzoo.reports.sections import Section, TextTable
from spectralzoo.reports.summary import flatten, write_json
from spectralzoo.workflows.classification.examples import Examples
from spectralzoo.workflows.classification.model import Model
from spectralzoo.workflows.classification.splits import Fold
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.tracking.artifacts import log_report
from spectralzoo.workflows.tracking.run import Run

PREDICTIONS, REPORT = "predictions.csv", "report.html"
STATISTICS, METRICS = "statistics.json", "metrics.json"

_LEFT_OUT = "Remarks on the inputs, subgroups and readers are only in the output folder's report."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """The predictions of some models, by name, for every row of a table.

    Attributes:
        scored: The rows that count, because no model that predicted them had seen them.
        baselines: For each model that is tested, the one to test it against.
        tests: For each fold, the rows that its networks were tested on.
        trained: From a model's name and a fold's index, its network and every row's example.
        notes: Sentences that a reader must see beside the finding.
        remarks: Further ones, on the inputs. They may quote a header, so they stay out of MLflow.
    """

    cases: CaseTable
    scored: Indices
    predictions: Mapping[str, Predictions]
    baselines: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[Indices] = ()
    trained: Callable[[str, int], tuple[Model, Examples]] | None = None
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()

    @property
    def truth(self) -> Truth:
        """The labels of the scored rows."""
        return self.cases.truth[self.scored]

    @property
    def models(self) -> dict[str, Predictions]:
        """The predictions for the scored rows."""
        return {name: found[self.scored] for name, found in self.predictions.items()}

    def statistics(self) -> dict[str, Any]:
        return compare_models(self.truth, self.models, self.baselines)


Analysis = Callable[[Results], Section | None]
"""Makes a further section of the report, or None if it has nothing to say."""


def write_report(
    store: OutputStore,
    title: str,
    results: Results,
    analyses: Sequence[Analysis],
    facts: Mapping[str, Any],
    name: str = STATISTICS,
    run: Run | None = None,
) -> None:
    """Write ``report.html``, and its figures with `facts` as the JSON file `name`.

    A `run` gets the scores, and the report less what could name a patient.
    """
    statistics = results.statistics()
    sections = [*_main_sections(results, statistics)]
    sections += [section for analysis in analyses if (section := analysis(results))]
    finding = findings.finding(statistics)
    notes = [_who_was_scored(statistics), *results.notes]
    if name == METRICS:  # Of one model, so its scores stand at the top.
        (scores,) = statistics.pop("models").values()
        del statistics["comparisons"]
        statistics |= scores
    entries = {**facts, "finding": finding, "notes": [*results.notes, *results.remarks]}
    entries |= _figures(statistics, sections)
    with store.publish(name) as path:
        write_json(path, entries)
    with store.publish(REPORT) as path:
        page = {"title": title, "finding": finding, "sections": sections}
        write_page(path, "report.html", notes=[*notes, *results.remarks], **page)
    logger.info("%s The report is %s", finding, store.root / REPORT)
    if run is not None:
        public = [section for section in sections if not section.quotes_table]
        run.note({"weights_sha256": facts.get("weights_sha256")})
        run.log(flatten({"threshold": facts.get("threshold"), **_figures(statistics, public)}))
        log_report(run, title, finding, [*notes, _LEFT_OUT], public)


def _figures(statistics: Mapping[str, Any], sections: Sequence[Section]) -> dict[str, Any]:
    parts = (statistics, *(section.statistics for section in sections))
    return {name: value for part in parts for name, value in part.items()}


def write_predictions(
    store: OutputStore,
    cases: CaseTable,
    columns: Mapping[str, Sequence[object]],
    name: str = PREDICTIONS,
) -> None:
    """Write the input's rows with further `columns`, which replace any of the same name."""
    table, replaced = cases.table, set(map(column_name, columns))
    kept = [
        pair for pair in zip(table.headings, table.columns, strict=True) if pair[1] not in replaced
    ]
    rows = (
        {heading: row[column] for heading, column in kept}
        | {heading: values[index] for heading, values in columns.items()}
        for index, row in enumerate(table.rows)
    )
    with store.publish(name) as path:
        write_table(path, rows)


def probability_columns(
    name: str, classes: Sequence[str], probabilities: Floats
) -> dict[str, list[float | None]]:
    """One column `name` for two classes, and otherwise ``name_<class>`` for each. NaN is empty."""
    names = {1: name} if len(classes) == 2 else {n: f"{name}_{c}" for n, c in enumerate(classes)}
    return {
        heading: [None if np.isnan(p) else float(f"{p:.8g}") for p in probabilities[:, index]]
        for index, heading in names.items()
    }


def split_column(cases: CaseTable, folds: Sequence[Fold]) -> dict[str, list[object]]:
    """Each row's ``split``, or the ``fold`` that tested it; nothing if the table says the same."""
    cells = np.empty(len(cases), dtype=object)
    if len(folds) > 1:
        for number, fold in enumerate(folds, start=1):
            cells[fold.test] = number
        return {"fold": cells.tolist()}
    cells[folds[0].train], cells[folds[0].validation], cells[folds[0].test] = (
        TRAIN,
        VALIDATION,
        TEST,
    )
    return {} if tuple(cells) == cases.splits else {"split": cells.tolist()}


def pooled(by_fold: Sequence[Predictions], folds: Sequence[Fold]) -> Predictions:
    """Every row's prediction by the fold that tested it, and by the first where none did."""
    probabilities, calls = by_fold[0].probabilities.copy(), by_fold[0].calls.copy()
    for found, fold in zip(by_fold, folds, strict=True):
        probabilities[fold.test], calls[fold.test] = (
            found.probabilities[fold.test],
            found.calls[fold.test],
        )
    return Predictions(probabilities, calls)


def design_note(cases: CaseTable, folds: Sequence[Fold]) -> str:
    """How the cases were divided, as a sentence."""
    if len(folds) > 1:
        return (
            f"Cross-validation by patient in {len(folds)} folds: each case is scored by a network "
            "that never saw its patient, at a threshold chosen on that fold's validation cases."
        )
    train, validation, test = map(len, (folds[0].train, folds[0].validation, folds[0].test))
    return (
        f"Split by {'patient' if cases.splits is None else 'the table'}: {train} cases to train, "
        f"{validation} to validate and to choose the threshold, and {test} to test."
    )


def class_notes(cases: CaseTable) -> list[str]:
    """Log which of two classes a probability is of; if that is a guess, say so in the report."""
    if len(cases.classes) != 2:
        return []
    negative, positive = cases.classes
    note = f"Each probability is of the class {positive}."
    if cases.is_positive_assumed:
        note += f" Only the alphabet chose it; --positive '{negative}' chooses the other."
    logger.info("%s", note)
    return [note] * cases.is_positive_assumed


def example_notes(examples: Examples) -> list[str]:
    """The commonest remarks on the cases' input, each with its count."""
    counts = sorted(examples.note_counts().items(), key=lambda item: -item[1])[:8]
    return [f"For {count} of {len(examples)} cases: {note}" for note, count in counts]


def _who_was_scored(statistics: Mapping[str, Any]) -> str:
    classes = statistics["classes"]
    counts = ", ".join(f"{count} labelled {name}" for name, count in classes.items())
    scoring = (
        f"The positive class is {[*classes][1]}."
        if len(classes) == 2
        else "Scores are means over the classes, each against the rest."
    )
    cases, patients = statistics["cases"], statistics["patients"]
    return f"Scored on {cases} cases of {patients} patients: {counts}. {scoring}"


def _main_sections(results: Results, statistics: Mapping[str, Any]) -> list[Section]:
    models = statistics["models"]
    sections = [
        Section(
            "Scores",
            ["In brackets, 95% intervals from 2,000 bootstrap samples of patients."],
            [findings.score_table(models)],
            [charts.roc_chart(results.truth, results.models)],
        )
    ]
    if statistics["comparisons"]:
        text = (
            "DeLong's test compares the AUROCs, with Obuchowski's allowance for cases that share a "
            "patient and Holm's adjustment for the number of rows. The last three columns are "
            "unadjusted permutation tests. The tests judge these trained models on these cases; "
            "where they find no difference, the interval says how large one could still be."
        )
        table = findings.comparison_table(statistics["comparisons"])
        sections.append(Section("Comparisons", [text], [table]))
    calibrations = {name: scores["calibration"] for name, scores in models.items()}
    rows = [
        [name, *(findings.figure(found[key]) for key in ("brier", "expected_error"))]
        for name, found in calibrations.items()
    ]
    sections.append(
        Section(
            "Calibration",
            ["On the diagonal, a stated probability comes true as often as it says."],
            [TextTable(["Model", "Brier score", "Expected calibration error"], rows)],
            [charts.calibration_chart(calibrations)],
        )
    )
    return sections
