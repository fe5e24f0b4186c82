"""Scans from NIfTI, NRRD and MHA files, streamed plane by plane."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from spectralzoo.io.errors import InputError, reading, truncated
from spectralzoo.io.geometry import Grid, Voxels
from spectralzoo.io.hounsfield import check_hounsfield, thin_out
from spectralzoo.io.scan import Scan
from spectralzoo.io.volume_headers import AT_END, VolumeHeader, read_volume_header


def open_volume(path: Path) -> Scan:
    """Open a volume file, after one pass over it: about a millisecond for 512 x 512 voxels."""
    header = read_volume_header(path)
    if header.dtype.kind not in "iuf" or (header.dtype.itemsize == 1 and header.slope == 1):
        found = "8-bit values" if header.dtype.kind in "iu" else "colours or complex numbers"
        raise InputError(
            f"{path}: holds {found}, not Hounsfield units (air -1000, water 0); "
            "export the original CT in HU."
        )
    return checked_scan(path, header.grid, partial(_planes, header), header.notes)


def checked_scan(
    source: Path, grid: Grid, planes: Callable[[], Iterator[Voxels]], notes: Sequence[str] = ()
) -> Scan:
    """A scan of planes, once one pass has shown them to be finite and in HU."""
    scan = Scan(source, grid, planes, notes=notes)
    sample = []
    for index, plane in enumerate(planes()):
        if not np.isfinite(plane).all():
            raise InputError(
                f"{source}: stored slice {index} holds NaN or infinite voxels; "
                "replace them, with -1000 where they stand for air."
            )
        sample.append(thin_out(plane, grid.shape[0]))
    check_hounsfield(np.concatenate(sample), source)
    return scan


def _planes(header: VolumeHeader) -> Iterator[Voxels]:
    count, rows, columns = header.grid.shape
    plane_bytes = rows * columns * header.dtype.itemsize
    with reading(header.data_path, "a volume"), header.data_path.open("rb") as file:
        try:
            read = _voxel_stream(file, header)
            for _ in range(count):
                data = read(plane_bytes)
                if len(data) < plane_bytes:
                    raise EOFError
                yield _to_hu(data, header).reshape(rows, columns)
            read(1)  # A deflated stream's checksum is verified only at its end.
        except EOFError:
            raise truncated(header.data_path) from None


def _to_hu(data: bytes, header: VolumeHeader) -> Voxels:
    with np.errstate(over="ignore", invalid="ignore"):  # `open_volume` reports what is not finite.
        hu = np.frombuffer(data, dtype=header.dtype).astype(np.float32)
        if (header.slope, header.intercept) != (1, 0):
            hu *= header.slope
            hu += header.intercept
    return hu


def _voxel_stream(file: BinaryIO, header: VolumeHeader) -> Callable[[int], bytes]:
    """A `read` function that stands at the first voxel."""
    file.seek(header.offset)
    if header.compression == "zlib":
        is_gzip = file.read(2) == b"\x1f\x8b"  # ITK takes either wrapper.
        file.seek(header.offset)
        if not is_gzip:
            return _ZlibReader(file).read
    if header.compression:
        inflated = igzip.IGzipFile(fileobj=file)
        inflated.seek(header.skip)
        return inflated.read
    start = header.offset + header.skip
    if header.skip == AT_END:
        start = file.seek(0, os.SEEK_END) - math.prod(header.grid.shape) * header.dtype.itemsize
        if start < header.offset:
            raise EOFError
    file.seek(start)
    return file.read


class _ZlibReader:
    """Reads a bare zlib stream, for which Python has no file class."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inflater = isal_zlib.decompressobj()

    def read(self, size: int) -> bytes:
        pieces = []
        while size and not self._inflater.eof:
            deflated = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            piece = self._inflater.decompress(deflated, size)
            if not (piece or deflated or self._inflater.eof):
                raise EOFError
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)
