"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """Input that cannot be used, in one line: the file, the cause and the way out."""

    def __init__(self, message: str) -> None:
        # File names and libraries' messages may hold line breaks.
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into an `InputError` that names it."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{error.filename or path}: {error.strerror or error}; check the path and its rights."
        ) from error
    except Exception as error:  # Parsers of binary formats fail with nearly every built-in type.
        raise InputError(
            f"{path}: cannot be read as {kind} ({error}); copy or export it again."
        ) from error


def truncated(path: Path) -> InputError:
    """The error for a file that ends before its voxels do."""
    return InputError(f"{path}: the file is truncated; copy or export it again.")
