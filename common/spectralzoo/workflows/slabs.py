"""Stream a scan through a MONAI evaluator, a few slices at a time.

Transforms receive and return a *slab*, a dictionary with these keys:

- ``image``: HU, shape (slices, images, rows, columns), in the axial frame; a pair has two images;
- ``pred``: the network's output for it, (slices, maps, rows, columns), in postprocessing;
- ``indices``: each slice's place in the scan;
- ``source``, ``pixel_mm``, ``voxel_ml``, ``energies`` and ``notes``: as the scan has them;
- ``facts``: values for the summary that hold for the whole scan, under dotted keys;
- ``totals``: values for the summary that add up over the slabs, under dotted keys.
"""

from collections.abc import Callable, Container, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Evaluator
from numpy.typing import NDArray
from torch.utils.data import IterableDataset

from spectralzoo.io.discovery import Inventory, find_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.pairs import find_pairs, is_paired
from spectralzoo.io.scan import Scan

Slab = dict[str, Any]

_SLICES_PER_READ = 16


class SlabDataset(IterableDataset):
    """The scans at a path, as slabs that are read one step ahead of the network.

    Args:
        path: A scan, a folder tree of scans, or a table of them.
        transform: Applied to each slab.
        batch_size: Slices in a slab.
        series: Keep only the DICOM series with this number or UID.
        exclude: A folder not to search, so that one run's maps are not the next run's scans.
        high: The high energy of a pair whose low one is `path`.
    """

    def __init__(
        self,
        path: str | Path,
        transform: Callable[[Slab], Slab] | None = None,
        batch_size: int = 1,
        series: str | int | None = None,
        exclude: str | Path | None = None,
        high: str | Path | None = None,
    ) -> None:
        self.path = path
        self.transform = transform
        self.batch_size = batch_size
        self.series = series
        self.exclude = exclude
        self.high = high

    @cached_property
    def inventory(self) -> Inventory:
        """The cases found, and what was skipped."""
        if is_paired(self.path, self.high):
            if self.series is not None:
                raise InputError("--series picks one scan, not a pair; leave it out.")
            return find_pairs(Path(self.path), None if self.high is None else Path(self.high))
        return find_cases(
            Path(self.path),
            series=None if self.series is None else str(self.series),
            exclude=None if self.exclude is None else Path(self.exclude),
        )

    def __iter__(self) -> Iterator[Slab]:
        for case in self.inventory.cases:
            yield from self.slabs(case.open())

    def slabs(self, scan: Scan, only: Container[int] | None = None) -> Generator[Slab]:
        """One scan's slabs, in order; with `only`, of just those slices."""
        start = 0
        for block in _read_ahead(scan.images(max(_SLICES_PER_READ, self.batch_size))):
            wanted = [i for i in range(len(block)) if only is None or start + i in only]
            for first in range(0, len(wanted), self.batch_size):
                batch = wanted[first : first + self.batch_size]
                slab = {
                    "image": torch.from_numpy(np.ascontiguousarray(block[batch])),
                    "indices": [start + index for index in batch],
                    "source": str(scan.source),
                    "pixel_mm": scan.pixel_mm,
                    "voxel_ml": scan.voxel_ml,
                    "energies": scan.energies,
                    "notes": list(scan.notes),
                    "facts": {},
                    "totals": {},
                }
                yield slab if self.transform is None else self.transform(slab)
            start += len(block)


def predict(evaluator: Evaluator, slabs: Generator[Slab], on_slab: Callable[[Slab], None]) -> None:
    """Run the evaluator on one scan's slabs, handing each to `on_slab` after postprocessing."""

    def hand_over(engine: Evaluator) -> None:
        on_slab({**engine.state.batch, **engine.state.output})

    with closing(slabs), evaluator.add_event_handler(Events.ITERATION_COMPLETED, hand_over):
        evaluator.data_loader = slabs
        evaluator.state.epoch_length = None  # Or ignite would stop at the last scan's length.
        evaluator.interrupt_resume_enabled = False  # Or the run after an error does nothing.
        evaluator.run()


def _read_ahead(blocks: Iterator[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    """Read on a thread. MONAI's `ThreadBuffer` would turn a read error into a shorter scan."""
    with ThreadPoolExecutor(max_workers=1, thread_name_prefix="read") as reader:
        pending = reader.submit(next, blocks, None)
        while (block := pending.result()) is not None:
            pending = reader.submit(next, blocks, None)
            yield block
