"""Scans from stacks of DICOM images, decoded frame by frame."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid

from spectralzoo.io.dicom.headers import DicomFile, Frame, reading_dicom
from spectralzoo.io.dicom.stacks import Stack
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.hounsfield import AIR_HU, check_hounsfield, thin_out
from spectralzoo.io.scan import Scan

_SAMPLED_FRAMES = 3
_ORDINARY_HU = (-1024, 3071)


def open_stack(stack: Stack, source: Path) -> Scan:
    """Open a stack, after decoding a few of its frames to see that they hold HU."""
    frames = stack.frames
    scan = Scan(
        source,
        stack.grid(),
        partial(_planes, frames),
        kvp=frames[0].kvp,
        notes=stack.notes,
        dicom_frames=frames,
    )
    if frames[0].file.bits_stored <= 8 and frames[0].slope == 1:
        raise InputError(
            f"{source}: holds 8-bit values, not Hounsfield units (air -1000, water 0); "
            "export the original CT in HU."
        )
    stride = -(-len(frames) // _SAMPLED_FRAMES)
    sampled = frames[stride // 2 :: stride]
    sample = np.concatenate([thin_out(plane, len(sampled)) for plane in _planes(sampled)])
    check_hounsfield(sample, source, declared=frames[0].intercept <= AIR_HU)
    return scan


def _planes(frames: Sequence[Frame]) -> Iterator[Voxels]:
    for file, group in groupby(frames, key=lambda frame: frame.file):
        members = list(group)
        decode = _decode if file.raw_offset is None else _read_words
        arrays = decode(file, [frame.index for frame in members])
        for frame in members:
            with reading_dicom(file.path):
                stored = next(arrays).reshape(file.shape)
            yield _to_hu(stored, frame)


def _to_hu(stored: NDArray[Any], frame: Frame) -> Voxels:
    hu = stored.astype(np.float32)
    if frame.slope != 1:
        hu *= frame.slope
    hu += frame.intercept
    if (padding := frame.file.padding) is not None:
        # A stale tag must not turn tissue into air, so it counts only outside the ordinary range.
        padding_hu = frame.slope * padding + frame.intercept
        if not _ORDINARY_HU[0] <= padding_hu <= _ORDINARY_HU[1]:
            np.copyto(hu, AIR_HU, where=stored == padding)
    return hu


def _read_words(file: DicomFile, indices: list[int]) -> Iterator[NDArray[Any]]:
    """Uncompressed frames need no decoder, and so no second pass over the header."""
    assert file.raw_offset is not None
    frame_bytes = 2 * file.shape[0] * file.shape[1]
    unused_bits = 16 - file.bits_stored
    with file.path.open("rb") as stream:
        for index in indices:
            stream.seek(file.raw_offset + index * frame_bytes)
            words = np.frombuffer(stream.read(frame_bytes), "<i2" if file.signed else "<u2")
            # The unused bits may hold an overlay, or lack the sign.
            yield (words << unused_bits) >> unused_bits if unused_bits else words


def _decode(file: DicomFile, indices: list[int]) -> Iterator[NDArray[Any]]:
    # pydicom 2 has no way to decode one frame of many, nor has pydicom 3 in a deflated file.
    if file.is_multiframe and hasattr(pydicom, "pixels"):
        syntax = pydicom.filereader.read_file_meta_info(file.path).TransferSyntaxUID
        if syntax != uid.DeflatedExplicitVRLittleEndian:
            yield from pydicom.pixels.iter_pixels(file.path, indices=indices)
            return
    dataset = pydicom.dcmread(file.path, force=True)
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    try:
        frames = dataset.pixel_array.reshape(-1, *file.shape)
    except (NotImplementedError, RuntimeError) as error:
        raise InputError(
            f"{file.path}: its pixels ({syntax.name}) are damaged or in a form that cannot be "
            "decoded; export the series uncompressed or with lossless compression."
        ) from error
    for index in indices:
        yield frames[index]
