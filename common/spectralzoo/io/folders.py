"""Listing the files of a folder tree."""

import os
from collections.abc import Iterator
from pathlib import Path

from spectralzoo.io import limits
from spectralzoo.io.errors import InputError


def absolute(path: Path) -> Path:
    """`path` from the root. Links keep their names, which are the ones the user knows."""
    # After a linked folder, `..` does not lead back to where the path's text suggests.
    return Path(os.path.realpath(path)) if ".." in path.parts else path.absolute()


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
            entries = sorted(_entries(folder), key=lambda entry: entry[0].name)
        except OSError:
            closed.append(folder)
            continue
        folders += [path for path, is_folder in reversed(entries) if is_folder]
        files += [path for path, is_folder in entries if not is_folder]
        if len(files) > limits.MAX_FILES:
            raise InputError(
                f"{root}: holds more than the limit of {limits.MAX_FILES:,} files; "
                "run its sub-folders one by one, or list the scans in a table."
            )
    return files, closed


def _entries(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each visible entry, and whether it is a folder."""
    with os.scandir(folder) as entries:
        for entry in entries:
            # A dangling link is listed, so that it is reported. Reading a pipe would never end.
            is_ordinary = entry.is_symlink() or entry.is_file() or entry.is_dir()
            if is_ordinary and not entry.name.startswith("."):
                path = folder / entry.name
                yield path, path.is_dir() if entry.is_symlink() else entry.is_dir()
