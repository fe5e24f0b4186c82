"""Sections of a report that draw on further columns of the table: subgroups and readers."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spectralzoo.analysis.comparison import RATES, compare_models, operating_point
from spectralzoo.io.case_table import CaseTable, class_name, listing
from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.io.tables import column_name
from spectralzoo.reports import charts, findings
from spectralzoo.reports.sections import Section, TextTable
from spectralzoo.workflows.classification.results import Results

_MOST_GROUPS = 12


class Subgroups:
    """Each model's scores within the groups of some columns.

    Args:
        columns: Such as ``sex,age:60,size:10:20``: a group for each value, or for each range
            between the cuts. A column of many numbers with no cut is cut at its median.
    """

    def __init__(self, cases: CaseTable, columns: object) -> None:
        self.groups: dict[str, dict[str, NDArray[np.bool_]]] = {}
        for item in listed(columns):
            heading, *cuts = item.split(":")
            column = _column(cases, heading, "subgroups")
            self.groups.setdefault(column, {}).update(_groups(cases, column, cuts))

    def __call__(self, results: Results) -> Section | None:
        if not self.groups:
            return None
        truth, models = results.truth, results.models
        found: dict[str, dict[str, Any]] = {column: {} for column in self.groups}
        for column, groups in self.groups.items():
            for group, members in groups.items():
                if (inside := members[results.scored]).any():
                    own = {name: model[inside] for name, model in models.items()}
                    found[column][group] = compare_models(truth[inside], own, results.baselines)
        text = (
            "AUROC within each group; one with a single class has none. Take these as leads and "
            "not as findings: among many groups, some differ by chance."
        )
        tables = [
            TextTable(
                [column, *(f"{group} (n = {one['cases']})" for group, one in groups.items())],
                [
                    [
                        name,
                        *(
                            findings.estimate(one["models"][name], "auroc")
                            for one in groups.values()
                        ),
                    ]
                    for name in models
                ],
            )
            for column, groups in found.items()
        ]
        return Section("Subgroups", [text], tables, [], {"subgroups": found}, quotes_table=True)


class Readers:
    """Human readers beside the models.

    Args:
        columns: Such as ``reader_a,reader_b``. Each holds a label, or nothing for a case not read.
    """

    def __init__(self, cases: CaseTable, columns: object) -> None:
        self.calls = {}
        for column in (_column(cases, heading, "readers") for heading in listed(columns)):
            calls = []
            for row in cases.rows:
                name = class_name(row.stated(column) or "")
                if name and name not in cases.classes:
                    raise row.error(column, f"is no label; use one of {listing(cases.classes)}")
                calls.append(cases.classes.index(name) if name else -1)
            self.calls[column] = np.array(calls)

    def __call__(self, results: Results) -> Section | None:
        truth, models = results.truth, results.models
        points = {
            reader: operating_point(truth, calls[results.scored], models)
            for reader, calls in self.calls.items()
            if calls[results.scored].max() >= 0
        }
        if not points:
            return None
        rates = [
            [reader, point["cases"], *(findings.estimate(point, rate) for rate in RATES)]
            for reader, point in points.items()
        ]
        matched = [
            [
                name,
                *(findings.figure(point["model_sensitivity"][name]) for point in points.values()),
            ]
            for name in models
        ]
        return Section(
            "Readers",
            ["The second table gives each model's sensitivity at a reader's specificity."],
            [
                TextTable(["Reader", "Cases", *map(str.capitalize, RATES)], rates),
                TextTable(["Model", *points], matched),
            ],
            [charts.roc_chart(truth, models, points)],
            {"readers": points},
            quotes_table=True,
        )


def _column(cases: CaseTable, heading: str, flag: str) -> str:
    if column_name(heading) not in cases.table.columns:
        raise InputError(
            f"--{flag} {heading} is no column of {cases.table.path}; "
            f"it has {listing(cases.table.headings)}."
        )
    return column_name(heading)


def _groups(cases: CaseTable, column: str, cuts: list[str]) -> dict[str, NDArray[np.bool_]]:
    texts = np.array([class_name(row.stated(column) or "") for row in cases.rows])
    kinds = sorted(set(texts.tolist()) - {""})
    if not cuts and len(kinds) <= _MOST_GROUPS:
        return {kind: texts == kind for kind in kinds}
    values = np.array([row.number(column) if row.stated(column) else np.nan for row in cases.rows])
    try:
        edges = sorted(set(map(float, cuts))) or [float(np.nanmedian(values))]
    except ValueError:
        raise InputError(f"--subgroups cuts {column} at numbers, as in {column}:10:20.") from None
    between = {f"> {a:g}, <= {b:g}": (a < values) & (values <= b) for a, b in pairwise(edges)}
    first, last = edges[0], edges[-1]
    return {f"<= {first:g}": values <= first, **between, f"> {last:g}": values > last}
