"""From the DICOM headers of a folder tree to the stacks that are worth reading."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from spectralzoo.io.dicom.headers import Frame, Header
from spectralzoo.io.dicom.stacks import Stack, pair_note, split_series
from spectralzoo.io.errors import InputError

OUR_RESULTS = "earlier result of ours"

#: Fewer images at one position may be one slice at several energies.
_MONITORING_IMAGES = 4


@dataclass
class Series:
    """The images of one series in one folder: its `stacks`, or the `problem` that spoils it."""

    source: Path
    uid: str
    number: int | None
    files: list[Path] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    problem: str | None = None

    @property
    def frames(self) -> list[Frame]:
        return [frame for stack in self.stacks for frame in stack.frames]

    def is_called(self, name: str) -> bool:
        number = name.removesuffix(".0")  # As pandas writes a column with empty cells.
        return name == self.uid or (number.isdecimal() and int(number) == self.number)


def collect_series(
    headers: Iterable[Header], root: Path, wanted: str | None, skipped: Counter[str]
) -> list[Series]:
    """Group headers into series, and count in `skipped` the files that are left out.

    Folders are kept apart, since copies and anonymised scans often share their UIDs.
    """
    groups: dict[tuple[Path, str], list[Header]] = defaultdict(list)
    for header in headers:
        if header.skipped:
            skipped[header.skipped] += 1
        elif header.frames and header.frames[0].file.is_ours and not _is_named(header.path, root):
            skipped[OUR_RESULTS] += 1
        else:
            source = root if header.path == root else header.path.parent
            groups[source, header.series_uid].append(header)
    _assign_strays(groups)
    found = []
    for (source, uid), group in groups.items():
        if wanted is None and _is_monitoring(group):
            skipped["repeated images of one position (bolus tracking)"] += len(group)
        else:
            found.append(_series(source, uid, group, skipped))
    found = sorted(_join_folders(found), key=lambda series: (series.number or 0, series.uid))
    _note_pairs(found)
    return _without_reformats(found, skipped) if wanted is None else _pick(found, wanted, skipped)


def _is_named(path: Path, root: Path) -> bool:
    return root in (path, path.parent)


def _is_monitoring(headers: list[Header]) -> bool:
    frames = [frame for header in headers for frame in header.frames]
    instances = {(frame.file.sop_instance, frame.index) for frame in frames}
    return len(instances) >= _MONITORING_IMAGES and len({frame.position for frame in frames}) == 1


def _assign_strays(groups: dict[tuple[Path, str], list[Header]]) -> None:
    """A file too damaged to name its series belongs to its folder's, if there is only one."""
    uids = defaultdict(list)
    for folder, uid in groups:
        uids[folder].append(uid)
    for folder, found in uids.items():
        intact = [uid for uid in found if any(header.frames for header in groups[folder, uid])]
        if len(intact) == 1:
            # A UID that was cut short is the start of the whole one.
            for uid in (uid for uid in found if uid != intact[0] and intact[0].startswith(uid)):
                groups[folder, intact[0]] += groups.pop((folder, uid))


def _series(source: Path, uid: str, headers: list[Header], skipped: Counter[str]) -> Series:
    series = Series(source, uid, headers[0].series_number, [header.path for header in headers])
    series.problem = next((header.problem for header in headers if header.problem), None)
    if series.problem:
        return series
    originals: dict[object, Header] = {}
    for header in headers:
        first = header.frames[0]
        # The UID alone is not enough: some anonymisers give every image the same one.
        image = (first.position, first.orientation, first.energy, first.instance, first.labels)
        originals.setdefault((first.file.sop_instance or header.path, image), header)
    skipped["second copy of an image"] += len(headers) - len(originals)
    try:
        series.stacks = split_series([f for header in originals.values() for f in header.frames])
    except InputError as error:
        series.problem = str(error)
    return series


def _join_folders(found: list[Series]) -> list[Series]:
    """Join sibling folders that only together make one even stack, as on discs from a PACS."""
    siblings = defaultdict(list)
    for series in found:
        siblings[series.source.parent, series.uid].append(series)
    return [series for parts in siblings.values() for series in _joined(parts)]


def _joined(parts: list[Series]) -> list[Series]:
    if len(parts) == 1 or not parts[0].uid or any(part.problem for part in parts):
        return parts
    frames = [frame for part in parts for frame in part.frames]
    # Anonymisers may give different patients one series UID.
    owners = {(frame.file.patient, frame.file.study) for frame in frames}
    if len(owners) > 1 or len({frame.position for frame in frames}) < len(frames):
        return parts
    try:
        stacks = split_series(frames)
    except InputError:
        return parts
    if len(stacks) > 1:
        return parts
    source = Path(os.path.commonpath([part.source for part in parts]))
    files = [file for part in parts for file in part.files]
    note = f"The series is spread over {len(parts)} folders, which are read as one scan."
    stack = replace(stacks[0], notes=(note,))
    return [replace(parts[0], source=source, files=files, stacks=[stack])]


def _note_pairs(found: list[Series]) -> None:
    """Dual-source scanners export the two tube voltages as two series of one study."""
    candidates = defaultdict(list)
    for series in found:
        if len(series.stacks) == 1:
            first = series.stacks[0].frames[0]
            candidates[series.source.parent, first.file.study, first.position].append(series)
    for group in candidates.values():
        one_per_energy = {series.stacks[0].frames[0].energy: series for series in group}
        for a, b in combinations(one_per_energy.values(), 2):
            if note := pair_note(a.stacks[0].frames, b.stacks[0].frames):
                for series in (a, b):
                    stack = series.stacks[0]
                    series.stacks = [replace(stack, notes=(*stack.notes, note))]


def _without_reformats(found: list[Series], skipped: Counter[str]) -> list[Series]:
    """Leave out derived coronal and sagittal images of a study whose axial ones are here too."""
    studies = {s.frames[0].file.study for series in found for s in series.stacks if s.is_axial}

    def is_reformat(stack: Stack) -> bool:
        first = stack.frames[0]
        return not stack.is_axial and first.is_derived and first.file.study in studies - {""}

    for series in found:
        for stack in filter(is_reformat, series.stacks):
            skipped["reformat of an axial series"] += len({f.file.path for f in stack.frames})
        series.stacks = [stack for stack in series.stacks if not is_reformat(stack)]
    return [series for series in found if series.stacks or series.problem]


def _pick(found: list[Series], wanted: str, skipped: Counter[str]) -> list[Series]:
    for series in found:
        if not series.is_called(wanted):
            skipped[f"series {series.number or series.uid}, not {wanted}"] += len(series.files)
    return [series for series in found if series.is_called(wanted)]
