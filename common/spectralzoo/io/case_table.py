"""A table of cases to classify: each row's files, class, patient and split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spectralzoo.analysis.comparison import Truth
from spectralzoo.analysis.roc import Indices
from spectralzoo.io.class_names import in_order, tells_positive
from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import TABLE_SUFFIXES, Row, Table, read_table

TRAIN, VALIDATION, TEST = "train", "validation", "test"

_SPLITS = {
    **dict.fromkeys([TRAIN, "training"], TRAIN),
    **dict.fromkeys([VALIDATION, "val", "valid", "validate", "dev"], VALIDATION),
    **dict.fromkeys([TEST, "testing"], TEST),
}
_MOST_CLASSES = 50
_MOST_LISTED = 20


@dataclass(frozen=True)
class CaseTable:
    """A checked table, in which each row is one case.

    Attributes:
        classes: The labels that occur. Of two, the second is the positive one.
        labels: Each row's index into `classes`; -1 throughout where labels were not asked for.
        files: Each row's input, as a resolved path.
        patients: Each row's ``patient``. Without one, rows that share a file share a patient.
        splits: Each row's train, validation or test; None if the table does not say.
        is_positive_assumed: Whether only the alphabet has made the second of two classes positive.
    """

    table: Table
    classes: tuple[str, ...]
    labels: Indices
    files: tuple[str, ...]
    patients: tuple[str, ...]
    splits: tuple[str, ...] | None
    is_positive_assumed: bool = False

    def __len__(self) -> int:
        return len(self.table.rows)

    @property
    def rows(self) -> list[Row]:
        return self.table.rows

    @property
    def truth(self) -> Truth:
        return Truth(self.classes, self.labels, np.array(self.patients))

    def in_split(self, split: str) -> Indices:
        """The rows that the table's own column puts in a split."""
        return np.flatnonzero([own == split for own in self.splits or ()])


def read_cases(
    path: str | Path,
    inputs: Sequence[str] = ("image",),
    *,
    labelled: bool = True,
    classes: Sequence[str] | None = None,
    positive: object = None,
) -> CaseTable:
    """Read a table of cases, and refuse it with all that is wrong with it.

    Args:
        inputs: The columns of which each row must fill one with an existing path.
        labelled: Whether the table is to train or score. If not, nothing is asked of its rows.
        classes: The classes of a trained model; by default, those in the table.
        positive: Which of two classes is the positive one; by default, as their words say.
    """
    path = Path(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: is not a table; give a CSV or xlsx file with one row a case.")
    table = read_table(path, [*(inputs if len(inputs) == 1 else ()), *["label"] * labelled])
    if inputs and not set(inputs) & set(table.columns):
        raise InputError(f"{path}: has no column {' or '.join(inputs)}; add one with the paths.")
    files = tuple(_file(row, inputs) for row in table.rows)
    patients = tuple(
        row.get("patient") or file or f"row {row.line}"
        for row, file in zip(table.rows, files, strict=True)
    )
    if not labelled:
        return CaseTable(
            table, tuple(classes or ()), np.full(len(files), -1), files, patients, None
        )

    names = [class_name(row.stated("label") or "") for row in table.rows]
    is_given = bool(classes) or positive is not None
    classes = tuple(map(class_name, classes or _classes(table, names, positive)))
    splits = None
    if any(row.stated("split") for row in table.rows):
        splits = tuple(_SPLITS.get(row["split"].casefold(), "") for row in table.rows)
    problems = [
        *_file_problems(table.rows, files, inputs, patients),
        *_label_problems(table.rows, names, classes),
        *_identity_problems(table.rows, patients, splits),
    ]
    if problems:
        raise InputError(f"{path}: {'; '.join(problems)}. Mend or delete these rows.")
    is_assumed = len(classes) == 2 and not (is_given or tells_positive(classes))
    labels = np.array([*map(classes.index, names)])
    return CaseTable(table, classes, labels, files, patients, splits, is_assumed)


def read_further_cases(
    path: str | Path | None, classes: Sequence[str], inputs: Sequence[str] = ("image",)
) -> CaseTable | None:
    """An optional second table, with the classes of the first."""
    return None if path is None else read_cases(path, inputs, classes=classes)


def class_name(label: object) -> str:
    """A label in one spelling: ``1``, ``1.0`` and ``1,0`` agree, as do ``Yes`` and ``yes``."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", str(label).casefold())


def listing(items: Iterable[object]) -> str:
    """The items with commas; of very many, the first and a count."""
    texts = list(map(str, items))
    more = f" and {len(texts) - _MOST_LISTED} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + more


def _file(row: Row, inputs: Sequence[str]) -> str:
    return next((os.path.realpath(row.path(name)) for name in inputs if row.stated(name)), "")


def _classes(table: Table, names: Sequence[str], positive: object) -> list[str]:
    classes = in_order(set(names) - {""})
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"{table.path}: label has {len(classes)} different values; group them into classes."
        )
    if positive is not None and (len(classes) != 2 or class_name(positive) not in classes):
        raise InputError(
            f"--positive {positive} is not one of two classes; {table.path} has {listing(classes)}."
        )
    return sorted(classes, key=lambda name: positive is not None and name == class_name(positive))


def _file_problems(
    rows: Sequence[Row], files: Sequence[str], inputs: Sequence[str], patients: Sequence[str]
) -> Iterator[str]:
    if inputs:
        kind = " or ".join(inputs)
        yield from _in_rows(f"no {kind}", rows, [not file for file in files])
        is_missing = [bool(file) and not Path(file).exists() for file in files]
        yield from _in_rows(f"the {kind} does not exist", rows, is_missing)
        is_shared = _has_several(files, patients)
        yield from _in_rows(f"one {kind} under two patients", rows, is_shared)


def _label_problems(
    rows: Sequence[Row], names: Sequence[str], classes: Sequence[str]
) -> Iterator[str]:
    yield from _in_rows("an empty label", rows, [not name for name in names])
    is_unknown = [bool(name) and name not in classes for name in names]
    yield from _in_rows(f"a label that is none of the model's {listing(classes)}", rows, is_unknown)
    # The classes are written into the trained bundle's configs, where these begin an expression.
    is_code = [name.startswith(("$", "@", "%")) for name in names]
    yield from _in_rows("a label that starts with $, @ or %", rows, is_code)
    if len(found := set(names) - {""}) == 1:
        yield f"one class only ({found.pop()}), where two are needed"


def _identity_problems(
    rows: Sequence[Row], patients: Sequence[str], splits: Sequence[str] | None
) -> Iterator[str]:
    ids = [row.get("id", "") for row in rows]
    is_repeated = _has_several(ids, [str(row.line) for row in rows])
    yield from _in_rows("a repeated id", rows, is_repeated, ids)
    if splits is not None:
        is_unknown = [not split for split in splits]
        yield from _in_rows("a split that is not train, validation or test", rows, is_unknown)
        names = [row.get("patient", "") for row in rows]
        yield from _in_rows("a patient in two splits", rows, _has_several(patients, splits), names)


def _has_several(keys: Sequence[str], values: Sequence[str]) -> list[bool]:
    """For each row, whether its key goes with more than one value. Empty ones do not count."""
    seen = defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        if key and value:
            seen[key].add(value)
    return [len(seen[key]) > 1 for key in keys]


def _in_rows(
    problem: str, rows: Sequence[Row], has_it: Sequence[bool], names: Sequence[str] = ()
) -> Iterator[str]:
    if found := np.flatnonzero(has_it).tolist():
        named = listing(dict.fromkeys(names[index] for index in found)) if names else ""
        lines = f"row{'s' * (len(found) > 1)} {listing(rows[index].line for index in found)}"
        yield f"{problem} ({named}) in {lines}" if named else f"{problem} in {lines}"
