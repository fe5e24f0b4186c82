"""A case: one scan of a run, with the name of its output folder and hashes of its input."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

Content = TypeVar("Content")

_NAME_BYTES = 100


@dataclass(frozen=True, kw_only=True)
class Case(Generic[Content]):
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
