"""A case: one scan of a run, with the name of its output folder and hashes of its input."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import Row, Table

_NAME_BYTES = 100


@dataclass(frozen=True, kw_only=True)
class Case[Content]:
    """One input, such as a scan or a pair of them, found but not yet read.

    Attributes:
        name: A folder name made from the path, unique in its inventory whatever the letter case.
        id: The `id` of the table row that listed the scan, unchanged.
        patient: That row's `patient`, where inputs are split by it.
        source: The scan's file or folder.
        identity: A hash of which input this is: the resolved path, and the series and part.
        fingerprint: A hash that changes when the input's files, or its row's `kvp`, change.
    """

    name: str
    id: str | None = None
    patient: str | None = None
    source: Path
    identity: str
    fingerprint: str
    opener: Callable[[], Content] = field(repr=False, compare=False)

    def open(self) -> Content:
        """Check and open it. Raises `InputError` if it cannot be used."""
        return self.opener()


@dataclass(frozen=True)
class Inventory:
    """The cases under an input, and how many files were `skipped` for each reason."""

    cases: list[Case]
    skipped: dict[str, int]
    is_cohort: bool


def listed_cases[Content](
    table: Table, column: str, cases_of: Callable[[Row], Iterable[Case[Content]]]
) -> list[Case[Content]]:
    """The cases of a table's rows, each with its row's `id` and `patient`.

    A row for which `cases_of` raises `InputError` is one case that fails when it is opened, and
    is named after the path in its `column`.
    """
    cases = []
    repeats: Counter[tuple[str, str]] = Counter()
    for row in table.rows:
        try:
            found = list(cases_of(row))
        except InputError as error:
            source, key = row.path(column) if row[column] else table.path, digest(*row.values())
            name, opener = f"{folder_name([source.stem])}-{key[:8]}", partial(refuse, str(error))
            found = [Case(name=name, source=source, identity=key, fingerprint="", opener=opener)]
        row_id, patient = row.get("id") or None, row.get("patient") or None
        for case in found:
            repeats[case.name, case.identity] += 1
            count = repeats[case.name, case.identity]
            name = f"{case.name}-{count}" if count > 1 else case.name
            cases.append(replace(case, name=name, id=row_id, patient=patient))
    return cases


def refuse(problem: str) -> NoReturn:
    """Open a case that cannot be used."""
    raise InputError(problem)


def digest(*values: object) -> str:
    """A hexadecimal hash of strings, numbers and sequences of them."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def fingerprint(files: Iterable[Path]) -> str:
    """A hash of the files' names, sizes and times of modification."""

    def state(path: Path) -> tuple[str, int, int]:
        try:
            status = path.stat()
        except OSError:
            return path.name, -1, -1
        return path.name, status.st_size, status.st_mtime_ns

    return digest(sorted(map(state, files)))


def folder_name(parts: Sequence[str]) -> str:
    """Join parts of a path into one name that is valid on every common file system."""
    text = unicodedata.normalize("NFC", "_".join(part for part in parts if part != ".."))
    encoded = re.sub(r"[^\w.-]+", "_", text).encode()
    if len(encoded) > _NAME_BYTES:  # Archives put the patient first and the series last.
        encoded = encoded[: _NAME_BYTES // 2] + b"_" + encoded[-_NAME_BYTES // 2 :]
    name = encoded.decode(errors="ignore").strip("._-") or "scan"
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=$|\.)", r"\1_", name)
