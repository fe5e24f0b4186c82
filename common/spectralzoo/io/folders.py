"""Listing the files of a folder tree."""

import os
from collections.abc import Iterator
from pathlib import Path

from spectralzoo.io import limits
from spectralzoo.io.errors import InputError


def list_files(root: Path, exclude: Path | None) -> tuple[list[Path], list[Path]]:
    """The files under `root` in a fixed order, and the folders that could not be listed.

    Links are followed, each folder once. Hidden entries and `exclude` are passed over.
    """
    seen = {exclude.resolve()} - {root.resolve()} if exclude else set()
    files: list[Path] = []
    closed: list[Path] = []
    folders = [root]
    while folders:
        folder = folders.pop()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(_entries(folder), key=lambda entry: entry.name)
        except OSError:
            closed.append(folder)
            continue
        folders += [folder / entry.name for entry in reversed(entries) if entry.is_dir()]
        files += [folder / entry.name for entry in entries if not entry.is_dir()]
        if len(files) > limits.MAX_FILES:
            raise InputError(
                f"{root}: holds more than the limit of {limits.MAX_FILES:,} files; "
                "run its sub-folders one by one, or list the scans in a table."
            )
    return files, closed


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            # A dangling link is listed, so that it is reported. Reading a pipe would never end.
            is_special = not (entry.is_file() or entry.is_dir()) and os.path.exists(entry)
            if not entry.name.startswith(".") and not is_special:
                yield entry
