"""Tell what a user can mend from a bug, behind the `RuntimeError`s that MONAI wraps around both."""

import errno
from collections.abc import Iterator

from spectralzoo.io.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def describe(error: BaseException) -> str | None:
    """One line for bad input or a file that cannot be read or written; None for anything else."""
    for cause in _causes(error):
        if isinstance(cause, InputError):
            return str(cause)
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            return f"{cause.strerror}; make room for --output_dir, and run the command again."
        if isinstance(cause, OSError) and cause.filename:
            return f"{cause.strerror}: {cause.filename!r}; check the path and its rights."
    return None


def root_cause(error: BaseException) -> BaseException:
    """The exception that began the chain."""
    return [*_causes(error)][-1]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
