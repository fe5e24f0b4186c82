"""Scans from stacks of DICOM images, decoded frame by frame."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.dicom.decoding import stored_frames
from spectralzoo.io.dicom.headers import Frame
from spectralzoo.io.dicom.stacks import Stack
from spectralzoo.io.errors import InputError, reading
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
        with reading(file.path, "DICOM"):
            arrays = stored_frames(file, [frame.index for frame in members])
            for stored, frame in zip(arrays, members, strict=True):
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
