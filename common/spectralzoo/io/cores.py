"""A core: a folder with one stack for each energy bin, lowest energy first by natural sort."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spectralzoo.io.cases import Case, Inventory, digest, fingerprint, folder_name, listed_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.folders import absolute, list_files
from spectralzoo.io.geometry import Shape, Voxels
from spectralzoo.io.stacks import Stack, entries, is_stack_file, open_stack, planes_together
from spectralzoo.io.tables import Row, is_table, read_table

_LAYOUT = "a folder with one TIFF stack, NIfTI file or sub-folder of slices for each energy bin"
_BIN_NAME = re.compile(r"(?i)bin|kev|energy")


@dataclass(frozen=True)
class Core:
    """Stacks of one shape, whose voxels are read on demand."""

    source: Path
    bins: Sequence[Stack]

    @property
    def shape(self) -> Shape:
        return self.bins[0].shape

    @property
    def names(self) -> list[str]:
        return [stack.source.name for stack in self.bins]

    def slices(self, indices: Sequence[int]) -> Iterator[Voxels]:
        """(bins, rows, columns) for each of these rising indices."""
        for index, image in zip(indices, planes_together(self.bins, indices), strict=True):
            # What a copy that broke off leaves of a file whose room was set aside beforehand.
            is_blank = ~image.any(axis=(1, 2))
            if is_blank.any() and not is_blank.all():
                raise InputError(
                    f"{self.bins[int(is_blank.argmax())].source}: slice {index} is 0 throughout, "
                    "but not in the other bins; copy or export it again."
                )
            yield image

    def spread(self, most: int) -> list[int]:
        """The indices of up to `most` slices, each in the middle of an equal part of the core."""
        parts = min(most, self.shape[0])
        return [(2 * part + 1) * self.shape[0] // (2 * parts) for part in range(parts)]


def open_core(folder: Path, exclude: Path | None = None) -> Core:
    """Read the headers of a folder's bins, among which `exclude` is none."""
    paths = _bin_paths(folder, exclude) if folder.is_dir() else []
    if not paths:
        raise _no_core(folder)
    first, *others = stacks = [open_stack(path) for path in paths]
    for stack in others:
        if stack.shape != first.shape:
            raise InputError(
                f"{stack.source}: has shape {stack.shape}, but {first.source.name} has "
                f"{first.shape}; reconstruct all bins on one grid, and keep other images elsewhere."
            )
    return Core(folder, stacks)


def find_cores(path: Path, exclude: Path | None = None) -> Inventory:
    """The core at `path`, the cores in a folder tree, or those in a table's `image` column."""
    path = absolute(path)

    def core(folder: Path, parts: Sequence[str]) -> Case[Core]:
        return Case(
            name=folder_name(parts),
            source=folder,
            identity=digest(str(folder.resolve())),
            fingerprint=_fingerprint(folder, exclude),
            opener=partial(open_core, folder, exclude),
        )

    def core_of(row: Row) -> list[Case[Core]]:
        return [core(row.path("image"), re.split(r"[/\\]", row["image"]))]

    if is_table(path):
        table = read_table(path, required=("image",))
        return Inventory(listed_cases(table, "image", core_of), {}, is_cohort=True)
    folders = _core_folders(path, exclude, set()) if path.is_dir() else []
    if not folders:
        raise _no_core(path)
    cases = [core(folder, folder.relative_to(path).parts or [path.name]) for folder in folders]
    return Inventory(cases, {}, is_cohort=len(cases) > 1)


def _no_core(path: Path) -> InputError:
    state = "holds no stacks" if path.is_dir() else "is a file" if path.exists() else "is not there"
    return InputError(f"{path}: {state}; give {_LAYOUT}.")


def _core_folders(folder: Path, exclude: Path | None, seen: set[Path]) -> list[Path]:
    if folder.resolve() in seen:  # A link that leads in a circle.
        return []
    seen.add(folder.resolve())
    if _bin_paths(folder, exclude):
        return [folder]
    below = (path for path in _inputs(folder, exclude) if path.is_dir())
    return [core for path in below for core in _core_folders(path, exclude, seen)]


def _bin_paths(folder: Path, exclude: Path | None) -> list[Path]:
    inputs = _inputs(folder, exclude)
    if files := [path for path in inputs if is_stack_file(path)]:
        return files
    return [path for path in inputs if path.is_dir() and _holds_slices(path)]


def _inputs(folder: Path, exclude: Path | None) -> list[Path]:
    """A folder's entries, less `exclude` and the results of earlier runs."""
    excluded = exclude and exclude.resolve()
    return [
        path
        for path in entries(folder)
        if not (
            path.is_dir() and (path / "summary.json").exists() and (path / "preview.png").exists()
        )
        and (exclude is None or path.name != exclude.name or path.resolve() != excluded)
    ]


def _holds_slices(folder: Path) -> bool:
    """Whether a sub-folder is one bin, and not a core of a cohort."""
    files = [path for path in entries(folder) if is_stack_file(path)]
    if not files or (_BIN_NAME.search(files[0].name) and _are_bins(files, folder)):
        return False
    try:
        return files[0].suffix.lower().startswith(".tif") and open_stack(files[0]).shape[0] == 1
    except InputError:  # Reported when the case is opened, so that a cohort's others still run.
        return bool(_BIN_NAME.search(folder.name))


def _are_bins(files: Sequence[Path], folder: Path) -> bool:
    """Whether files that are named after bins, as ``bin1_0194``, are each of another bin."""
    numbers = {tuple(re.findall(r"\d+", file.stem)[:1]) for file in files}
    return len(numbers) == len(files) > 1 and not _BIN_NAME.search(folder.name)


def _fingerprint(folder: Path, exclude: Path | None) -> str:
    paths = _bin_paths(folder, exclude) if folder.is_dir() else []
    files = (list_files(path, None)[0] if path.is_dir() else [path] for path in paths)
    return digest([path.name for path in paths], [fingerprint(part) for part in files])
