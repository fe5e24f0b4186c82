"""Measured dual-energy pairs: two scans on one grid, at 100 and Sn140 kVp."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import TABLE_SUFFIXES, read_table

PAIR_KVP = (100, 140)
# Bone and iodine, which are both brighter at the lower energy.
DENSE_HU = (200, 2000)


@dataclass(frozen=True)
class PairPaths:
    """Where a pair lies, and whose it is."""

    low: Path
    high: Path
    patient: str


def list_pairs(path: Path, high: Path | None = None) -> list[PairPaths]:
    """One pair given as two scans, or a table with ``low``, ``high`` and optionally ``patient``."""
    if high is not None:
        return [PairPaths(path, high, str(path))]
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(
            f"{path}: is not a table of pairs; give one with the columns low and high, "
            "or add --input_high for a single pair."
        )
    rows = read_table(path, required=("low", "high")).rows
    return [PairPaths(r.path("low"), r.path("high"), r.get("patient") or r["low"]) for r in rows]


class Pair:
    """A pair that was checked to be one: same grid, right voltages, right order."""

    def __init__(self, paths: PairPaths) -> None:
        self.low, self.high = open_scan(paths.low), open_scan(paths.high)
        names = f"{paths.low} and {paths.high}"
        if not _same_grid(self.low, self.high):
            raise InputError(f"{names} lie on different grids; export both with the same geometry.")
        brighter = differing = 0.0
        for low, high in self.slices():
            dense = (low + high > 2 * DENSE_HU[0]) & (low + high < 2 * DENSE_HU[1])
            brighter += float((low - high)[dense].sum())
            differing += np.count_nonzero(low != high)
        if not differing:
            raise InputError(f"{names} are the same image; give the low and the high energy.")
        if brighter < 0:
            raise InputError(f"{names} look swapped: bone is darker in the first; exchange them.")
        for scan, kvp in zip((self.low, self.high), PAIR_KVP, strict=True):
            if scan.kvp not in (None, kvp):
                raise InputError(
                    f"{scan.source}: was taken at {scan.kvp:g} kVp, not {kvp}; "
                    "give a pair at 100 and Sn140 kVp, which the generator's images stand for."
                )

    def slices(self) -> Iterator[Voxels]:
        """Each slice as (2, rows, columns), in HU."""
        for low, high in zip(self.low.slabs(1), self.high.slabs(1), strict=True):
            yield np.concatenate([low, high])


def _same_grid(first: Scan, second: Scan) -> bool:
    return first.shape == second.shape and np.allclose(
        first.index_to_lps, second.index_to_lps, rtol=1e-4, atol=1e-3
    )
