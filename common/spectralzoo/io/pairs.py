"""Finding the pairs that an input stands for: two scans, a table of pairs or a folder of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from spectralzoo.io.cases import Case, Inventory, digest, folder_name, listed_cases
from spectralzoo.io.discovery import find_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.folders import absolute
from spectralzoo.io.pair import Pair
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import MissingColumnsError, Row, is_table, read_table

_ENERGY_WORD = re.compile(r"low|high|(?:sn)?(\d+)[ _]?(?:kvp?|kev)", re.IGNORECASE)


def is_paired(path: str | Path | None, high: str | Path | None) -> bool:
    """Whether ``--input`` and ``--input_high`` are one pair, or the former is a table of pairs."""
    if high is not None or path is None or not is_table(Path(path)):
        return high is not None
    try:
        columns = read_table(Path(path), required=("low", "high")).columns
    except MissingColumnsError:
        return False
    return "image" not in columns


def find_pairs(path: Path, high: Path | None = None) -> Inventory:
    """List pairs, each a `Case` that opens as a `Pair`.

    Args:
        path: The low energy of one pair; a table with `low`, `high` and optional `id` and
            `patient` columns; or a folder in which the scans come in twos.
        high: That one pair's high energy. It may be the same folder, if that holds just the two.
    """
    path = absolute(path)
    if high is not None:
        return Inventory([_one_pair(path, absolute(high))], {}, is_cohort=False)
    if is_table(path):
        table = read_table(path, required=("low", "high"))
        return Inventory(listed_cases(table, "low", _listed_pair), {}, is_cohort=True)
    found = find_cases(path)
    return Inventory(_in_twos(found.cases, path), found.skipped, is_cohort=True)


def _one_pair(low: Path, high: Path) -> Case[Pair]:
    lows, highs = find_cases(low).cases, find_cases(high).cases
    if low == high and len(lows) == 2:
        return replace(_ordered_pair(lows, low), name=folder_name([low.name]))
    for path, cases in ((low, lows), (high, highs)):
        if len(cases) > 1:
            raise InputError(
                f"{path}: holds {len(cases)} scans where one energy of a pair is needed; name "
                "that scan's own file or folder, or list pairs in a table with low and high."
            )
    return _pair(lows[0], highs[0])


def _listed_pair(row: Row) -> list[Case[Pair]]:
    case = _one_pair(row.path("low"), row.path("high"))
    key = digest(row["low"], row["high"], row.get("id", ""))
    return [replace(case, name=f"{folder_name([case.source.parent.name, case.name])}-{key[:8]}")]


def _in_twos(cases: Sequence[Case[Scan]], root: Path) -> list[Case[Pair]]:
    """Pair scans whose paths differ only in the energy, and then those that share a folder."""
    groups = _grouped(cases, lambda case: _ENERGY_WORD.sub("", _inside(case, root)))
    lone = [group[0] for group in groups if len(group) == 1]
    groups = [g for g in groups if len(g) > 1] + _grouped(lone, lambda case: case.source.parent)
    for group in groups:
        if len(group) != 2:
            raise InputError(
                f"{group[0].source}: has no single partner at another energy; name a pair's "
                "scans low and high, or list pairs in a table with these columns."
            )
    return [_ordered_pair(group, root) for group in groups]


def _ordered_pair(two: Sequence[Case[Scan]], root: Path) -> Case[Pair]:
    def rank(case: Case[Scan]) -> tuple[float, list[int], bool]:
        stated, name = case.open().energy, _inside(case, root)
        numbers = [int(number) for number in _ENERGY_WORD.findall(name) if number]
        return stated.value if stated else 0, numbers, "low" not in name.lower()

    return _pair(*sorted(two, key=rank))


def _pair(low: Case[Scan], high: Case[Scan]) -> Case[Pair]:
    if low.identity == high.identity:
        raise InputError(
            f"{low.source}: is the same image twice; give the low and the high energy."
        )
    return Case(
        name=low.name,
        source=low.source,
        identity=digest(low.identity, high.identity),
        fingerprint=digest(low.fingerprint, high.fingerprint),
        opener=lambda: Pair(low.open(), high.open()),
    )


def _inside(case: Case[Scan], root: Path) -> str:
    return case.source.relative_to(root).as_posix()


def _grouped(
    cases: Iterable[Case[Scan]], key: Callable[[Case[Scan]], Hashable]
) -> list[list[Case[Scan]]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())
