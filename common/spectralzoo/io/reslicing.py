"""Cutting a volume along another axis than it arrives in, without holding it in memory."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from spectralzoo.io.geometry import Voxels

_IN_MEMORY_BYTES = 32 << 20


class Reslicer:
    """Takes blocks that follow each other along `axis_in`; gives blocks along `axis_out`.

    Blocks wait in an unlinked file in `folder` (default: the system's temporary folder). Each is
    stored with `axis_out` first, so that its share of an outgoing block is a single read. The file
    is not mapped, because mapped pages count as resident memory.
    """

    def __init__(self, axis_in: int, axis_out: int, folder: Path | None = None) -> None:
        self._axis_in = axis_in
        self._axis_out = axis_out
        self._blocks: list[tuple[int, tuple[int, ...]]] = []
        place = None if folder is None else str(folder)
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=place)  # noqa: SIM115

    def add(self, block: Voxels) -> None:
        turned = np.ascontiguousarray(np.moveaxis(block, self._axis_out, 0), dtype=np.float32)
        self._blocks.append((self._file.tell(), turned.shape))
        self._file.write(turned.data.cast("B"))

    def blocks(self, size: int) -> Iterator[Voxels]:
        """Everything added, in blocks of `size` along `axis_out`; the last may be shorter."""
        length = self._blocks[0][1][0]
        for start in range(0, length, size):
            count = min(size, length - start)
            pieces = [self._piece(offset, shape, start, count) for offset, shape in self._blocks]
            yield np.concatenate(pieces, axis=self._axis_in)

    def close(self) -> None:
        self._file.close()

    def _piece(self, offset: int, shape: tuple[int, ...], start: int, count: int) -> Voxels:
        plane_bytes = 4 * math.prod(shape[1:])
        self._file.seek(offset + start * plane_bytes)
        piece = np.frombuffer(self._file.read(count * plane_bytes), dtype=np.float32)
        return np.moveaxis(piece.reshape(count, *shape[1:]), 0, self._axis_out)
