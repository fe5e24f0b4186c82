"""Hashing a file, and writing one whole or not at all."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


def file_sha256(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path, *, unique: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write, which replaces `path` if the block ends without an error.

    Args:
        unique: For writers that hold no lock. Otherwise the hidden name is always the same, so
            that what a kill leaves behind is gone after the next run.
    """
    partial = path.with_name(f".partial{uuid4().hex * unique}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
