"""Compare models by a table of the probabilities that they gave."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spectralzoo.analysis.comparison import Predictions
from spectralzoo.analysis.roc import Floats, best_threshold
from spectralzoo.io.case_table import TEST, VALIDATION, CaseTable, listing, read_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.io.tables import column_name
from spectralzoo.reports.summary import provenance
from spectralzoo.workflows.classification.results import (
    REPORT,
    STATISTICS,
    Analysis,
    Results,
    write_report,
)
from spectralzoo.workflows.store import OutputStore

_KNOWN_COLUMNS = ("label", "patient", "split")

logger = logging.getLogger(__name__)


def compare(
    cases: CaseTable,
    output_dir: str | Path,
    metadata: Mapping[str, Any],
    baseline: object = None,
    validation: str | Path | None = None,
    other_columns: Sequence[object] = (),
    analyses: Sequence[Analysis] = (),
) -> None:
    """Write the report on a table with one column of probabilities for each model.

    Args:
        baseline: The column to test the others against; by default, the first that holds more
            than 0 and 1, since such a column is likelier a covariate than a model.
        validation: A table with the same columns, on which to choose the thresholds. By default
            they come from the rows whose split is validation, and without those they are 0.5.
        other_columns: Flags that name columns which are no models, such as ``--readers``.
    """
    store = OutputStore(Path(output_dir))
    store.check_replaceable(REPORT, STATISTICS)
    if cases.is_positive_assumed:
        first, second = cases.classes
        raise InputError(
            f"{cases.table.path}: does not tell whether its probabilities are of {first} or of "
            f"{second}; name that class with --positive."
        )
    named = [item.partition(":")[0] for flag in other_columns for item in listed(flag)]
    columns, skipped = model_columns(cases, named)
    first = _baseline(cases, columns, skipped, baseline)
    scored, thresholds, note = cases.in_split(TEST), dict.fromkeys(columns, 0.5), ""
    if validation is not None:
        other = read_cases(validation, inputs=(), classes=cases.classes)
        thresholds = {
            name: best_threshold(other.labels, _probabilities(other, name)) for name in columns
        }
        note = "Thresholds were chosen on the validation table."
    elif len(scored) and len(rows := cases.in_split(VALIDATION)):
        thresholds = {
            name: best_threshold(cases.labels[rows], columns[name][rows]) for name in columns
        }
        note = "Thresholds were chosen on the validation rows."
    notes = [note or "With no validation cases to choose it on, the threshold is 0.5."]
    if len(scored):
        notes.append("Only the rows whose split is test are scored.")
    if skipped:
        notes.append(f"Skipped columns: {'; '.join(f'{n} ({why})' for n, why in skipped.items())}.")
        logger.info("%s", notes[-1])
    results = Results(
        cases,
        scored if len(scored) else np.arange(len(cases)),
        {name: Predictions.at(found, thresholds[name]) for name, found in columns.items()},
        {name: first for name in columns if name != first},
        notes=notes,
    )
    facts = {
        **provenance(metadata, None),
        "baseline": first,
        "thresholds": thresholds,
        "skipped": skipped,
    }
    write_report(store, "Comparison of models", results, analyses, facts)


def model_columns(
    cases: CaseTable, others: Sequence[str] = ()
) -> tuple[dict[str, Floats], dict[str, str]]:
    """Each model's probabilities (cases, 2) by its heading, and why each other column is none."""
    if len(cases.classes) != 2:
        raise InputError(
            f"{cases.table.path}: label has the classes {listing(cases.classes)}; one column of "
            "probabilities a model needs two, so set one class against the rest."
        )
    models, skipped = {}, {}
    for heading in cases.table.headings:
        if column_name(heading) not in (*_KNOWN_COLUMNS, *map(column_name, others)):
            try:
                models[heading] = _probabilities(cases, heading)
            except InputError as error:
                skipped[heading] = (
                    str(error).removeprefix(f"{cases.table.path}, ").partition(";")[0]
                )
    return models, skipped


def _probabilities(cases: CaseTable, heading: str) -> Floats:
    column = column_name(heading)
    if column not in cases.table.columns:
        raise InputError(f"{cases.table.path}: has no column {heading}; add it.")
    values = []
    for row in cases.rows:
        if not row[column]:
            raise row.error(column, "is empty; fill it in, or delete the row")
        values.append(row.number(column))
        if not 0 <= values[-1] <= 1:
            raise row.error(column, "is no probability; give one from 0 to 1")
    return np.stack([1 - np.array(values), values], axis=1)


def _baseline(
    cases: CaseTable, models: Mapping[str, Floats], skipped: Mapping[str, str], wanted: object
) -> str:
    for heading in (*models, *skipped):
        if wanted is not None and column_name(heading) == column_name(str(wanted)):
            _probabilities(cases, heading)  # A skipped column is refused with its reason.
            return heading
    if not models:
        raise InputError(
            f"{cases.table.path}: has no column of probabilities from 0 to 1; add one."
        )
    if wanted is not None:
        raise InputError(f"--baseline {wanted} is no model's column; use one of {listing(models)}.")
    graded = [name for name, found in models.items() if not np.isin(found, (0, 1)).all()]
    return (graded or list(models))[0]
