"""The simulator's sets of scans, each with a seed of its own."""

import sys
from dataclasses import astuple, dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from spectralzoo import __version__
from spectralzoo.io.cases import digest
from spectralzoo.io.errors import InputError
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.simulation.rock.examples import simulate
from spectralzoo.simulation.rock.scanner import MicroCT, RockScan
from spectralzoo.workflows.store import OutputStore

_SEEDS = {"training": 1, "validation": 2, "test": 3}
_SCANS_AT_ONCE = 16


@dataclass(frozen=True)
class SimulatedScans:
    """Scans by `MicroCT`, which takes the same arguments.

    Attributes:
        cache: A folder in which to keep them for later runs, at 3.7 MB each.
    """

    basis: BinBasis
    kvp: float
    photons: float
    size: int
    cache: str | Path | None = None

    def __call__(self, purpose: str, kind: str, number: int) -> list[RockScan]:
        """`number` scans of a kind of phantom, for ``training``, ``validation`` or ``test``."""
        scans: list[RockScan] = []
        title = f"Simulating, {purpose}"
        with tqdm(desc=title, total=number, unit="scan", delay=1, file=sys.stdout) as bar:
            for first in range(0, number, _SCANS_AT_ONCE):
                scans += self._batch(
                    kind, min(_SCANS_AT_ONCE, number - first), _SEEDS[purpose], first
                )
                bar.update(len(scans) - bar.n)
        return scans

    @cached_property
    def scanner(self) -> MicroCT:
        if not (self.photons > 0 and type(self.size) is int and self.size >= 32):
            raise InputError("--photons is above 0, and --size a whole number of at least 32.")
        if not self.basis.has_void or self.basis.contrast.min() <= 0:
            raise InputError("The simulator needs a pore darker than all else; add one to --basis.")
        try:
            return MicroCT(self.basis, self.kvp, self.photons, self.size)
        except ImportError as error:
            raise InputError(
                f"--kvp {self.kvp} needs SpekPy; run pip install 'spectralzoo[spectra]'."
            ) from error
        except ValueError as error:
            raise InputError(f"--bins_kev: {error}; raise --kvp or lower the bins.") from error

    def _batch(self, kind: str, number: int, *seed: int) -> list[RockScan]:
        scanner = self.scanner
        if self.cache is None:
            return simulate(scanner, kind, number, np.random.default_rng(seed))
        physics = scanner.mu_per_cm.tolist(), scanner.counts.tolist(), self.basis.values.tolist()
        name = f"{digest(__version__, physics, self.size, kind, number, seed)}.npz"
        store = OutputStore(Path(self.cache))
        if not (store.root / name).exists():
            scans = simulate(scanner, kind, number, np.random.default_rng(seed))
            with store.publish(name) as path:
                np.savez(path, *map(np.stack, zip(*map(astuple, scans), strict=True)))
        with np.load(store.root / name) as saved:
            parts = [saved[f"arr_{index}"] for index in range(len(fields(RockScan)))]
        return list(map(RockScan, *parts, strict=True))
