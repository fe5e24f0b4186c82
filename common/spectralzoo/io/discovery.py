"""Finding the scans that an input stands for: one scan, a folder tree or a table."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spectralzoo.io.cases import (
    Case,
    Inventory,
    digest,
    fingerprint,
    folder_name,
    listed_cases,
    refuse,
)
from spectralzoo.io.dicom.headers import read_header
from spectralzoo.io.dicom.pixels import open_stack
from spectralzoo.io.dicom.series import OUR_RESULTS, Series, collect_series
from spectralzoo.io.errors import InputError
from spectralzoo.io.folders import absolute, list_files
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import Row, is_table, read_table
from spectralzoo.io.volume_headers import read_volume_header, volume_suffix
from spectralzoo.io.volumes import open_volume
from spectralzoo.physics.energies import Energy

__all__ = ["Case", "Inventory", "find_cases", "open_scan", "stated_kvp"]

_KVP_RANGE = (20, 200)


@dataclass(frozen=True)
class _Found:
    """A scan before it is named. `part` and `label` tell scans of one source apart."""

    source: Path
    opener: Callable[[], Scan]
    fingerprint: str = ""
    part: tuple[str, int] = ("", 0)
    label: tuple[str, ...] = ()


def find_cases(path: Path, *, series: str | None = None, exclude: Path | None = None) -> Inventory:
    """List the scans under `path`, reading headers only.

    Args:
        path: One scan, a folder tree, or a table with an `image` column and optional `id`, `kvp`
            and `series` columns, whose paths are relative to the table.
        series: The number or UID of the only DICOM series to take. A table's own cell wins.
        exclude: A folder to leave out: the output folder, where it lies inside the input.

    Raises:
        InputError: There is no scan at all. A scan that is there but cannot be used is still a
            case, and raises when it is opened.
    """
    path = absolute(path)
    skipped: Counter[str] = Counter()

    def scans_of(row: Row) -> Iterator[Case[Scan]]:
        kvp = stated_kvp(row)
        for scan in _search(row.path("image"), row.stated("series") or series, exclude, skipped):
            yield _case(scan, _cohort_name(scan, path.parent, row.get("id", "")), kvp)

    if is_table(path):
        cases = listed_cases(read_table(path, required=("image",)), "image", scans_of)
        return Inventory(cases, dict(+skipped), is_cohort=True)
    found = _search(path, series, exclude, skipped)
    if len(found) == 1 and found[0].source == path and series is None:
        cases = [_case(found[0], folder_name([_stem(path)]))]
    else:
        cases = [_case(scan, _cohort_name(scan, path)) for scan in found]
    return Inventory(cases, dict(+skipped), is_cohort=len(cases) > 1)


def open_scan(path: Path, *, series: str | None = None) -> Scan:
    """Open the one scan that `path` holds."""
    cases = find_cases(path, series=series).cases
    scan = cases[0].open()
    if len(cases) > 1:
        raise InputError(
            f"{path}: holds {len(cases)} scans where one is needed; name one scan's own file or "
            f"folder. {' '.join(scan.notes)}".strip()
        )
    return scan


def _search(
    root: Path, series: str | None, exclude: Path | None, skipped: Counter[str]
) -> list[_Found]:
    try:
        root.stat()
    except (OSError, ValueError) as error:
        raise InputError(f"{root}: {getattr(error, 'strerror', error)}; check the path.") from None
    files, closed = list_files(root, exclude) if root.is_dir() else ([root], [])
    left_out: Counter[str] = Counter()
    found = [
        _refused(folder, f"{folder}: cannot be listed; check its rights.") for folder in closed
    ]
    for path in filter(volume_suffix, files):
        if series is not None and path != root:
            left_out[f"volume file, not series {series}"] += 1
        elif scan := _volume(path, is_named=path == root):
            found.append(scan)
        else:
            left_out[OUR_RESULTS] += 1
    headers = (read_header(path) for path in files if not volume_suffix(path))
    for one in collect_series(headers, root, series, left_out):
        found += _stacks(one)
    skipped.update(left_out)
    if not found:
        counts = "; ".join(f"{reason}: {count}" for reason, count in (+left_out).most_common(8))
        contents = f"files skipped: {counts}" if files else "it is empty"
        raise InputError(
            f"{root}: holds no CT scan to read ({contents}); "
            "give CT in HU as DICOM, NIfTI, NRRD or MHA, or a table of such scans."
        )
    return sorted(found, key=lambda scan: scan.source)


def _volume(path: Path, *, is_named: bool) -> _Found | None:
    """None for a result of ours, unless the user named this very file."""
    try:
        header = read_volume_header(path)
    except InputError as error:
        return _refused(path, str(error))
    if header.is_ours and not is_named:
        return None
    return _Found(path, partial(open_volume, path), fingerprint({path, header.data_path}))


def _stacks(series: Series) -> Iterator[_Found]:
    label = () if series.number is None else (f"series{series.number}",)
    if series.problem:
        opener = partial(refuse, series.problem)
        yield _Found(series.source, opener, fingerprint(series.files), (series.uid, 0), label)
    for index, stack in enumerate(series.stacks):
        yield _Found(
            series.source,
            partial(open_stack, stack, series.source),
            digest(fingerprint({frame.file.path for frame in stack.frames}), stack.notes),
            (series.uid, index),
            (*label, f"part{index + 1}") if len(series.stacks) > 1 else label,
        )


def stated_kvp(row: Row) -> float | None:
    """A table's tube voltage for this row, if it gives one."""
    if row.stated("kvp") is None:
        return None
    kvp = row.number("kvp")
    if not _KVP_RANGE[0] <= kvp <= _KVP_RANGE[1]:
        raise row.error("kvp", "is no tube voltage; give it in kV, such as 120")
    return kvp


def _case(scan: _Found, name: str, kvp: float | None = None) -> Case:
    def opener() -> Scan:
        opened = scan.opener()
        stated = opened.energy
        # A monoenergetic image has a tube voltage too, which says nothing about its HU.
        if kvp and not (stated and (stated.monoenergetic or stated.value == kvp)):
            if stated:
                opened.notes.append(f"The table's {kvp:g} kVp replaces the header's {stated}.")
            opened.energy = Energy(kvp)
        return opened

    return Case(
        name=name,
        source=scan.source,
        identity=digest(os.path.realpath(scan.source), scan.part),
        fingerprint=digest(scan.fingerprint, kvp),
        opener=opener,
    )


def _cohort_name(scan: _Found, root: Path, row_id: str = "") -> str:
    """Every name ends in a hash: one added only on a clash would rename finished cases."""
    inside = scan.source.is_relative_to(root)
    parts = scan.source.relative_to(root).parts if inside else scan.source.parts[-3:]
    readable = folder_name([*parts[:-1], _stem(scan.source), *scan.label])
    return f"{readable}-{digest(parts if inside else str(scan.source), scan.part, row_id)[:8]}"


def _stem(path: Path) -> str:
    suffix = volume_suffix(path) or (".dcm" if path.suffix.lower() == ".dcm" else "")
    return path.name[: len(path.name) - len(suffix)]


def _refused(source: Path, problem: str) -> _Found:
    return _Found(source, partial(refuse, problem))
