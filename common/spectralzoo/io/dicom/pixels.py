"""Scans from stacks of DICOM images, decoded frame by frame."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby, starmap
from pathlib import Path

import numpy as np

from spectralzoo.io.dicom.decoding import decode_frame, frame_bytes
from spectralzoo.io.dicom.headers import Frame
from spectralzoo.io.dicom.stacks import Stack
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import NO_THICKNESS, Voxels
from spectralzoo.io.hounsfield import AIR_HU, check_hounsfield, thin_out
from spectralzoo.io.scan import Scan

_SAMPLED_FRAMES = 3
_DECODING_THREADS = min(4, os.cpu_count() or 1)
_ORDINARY_HU = (-1024, 3071)
_NOTED_TILT_DEGREES = 0.5


def open_stack(stack: Stack, source: Path) -> Scan:
    """Open a stack, after decoding a few of its frames to see that they hold HU."""
    frames = stack.frames
    scan = Scan(
        source,
        stack.grid(),
        partial(_planes, frames),
        energy=frames[0].energy,
        notes=(*stack.notes, *_geometry_notes(stack)),
        dicom_frames=frames,
    )
    if frames[0].file.bits_stored <= 8 and frames[0].slope == 1:
        raise InputError(
            f"{source}: holds 8-bit values, not Hounsfield units (air -1000, water 0); "
            "export the original CT in HU."
        )
    lacking = next((frame for frame in frames if not frame.states_intercept), None)
    if lacking and any(frame.intercept for frame in frames):
        raise InputError(
            f"{lacking.file.path}: has no RescaleIntercept, unlike other images of its series; "
            "export the series again with it."
        )
    stride = -(-len(frames) // _SAMPLED_FRAMES)
    sampled = frames[stride // 2 :: stride]
    sample = np.concatenate([thin_out(plane, len(sampled)) for plane in _planes(sampled)])
    check_hounsfield(sample, source, declared=frames[0].intercept <= AIR_HU)
    return scan


def _geometry_notes(stack: Stack) -> Iterator[str]:
    first = stack.frames[0]
    if len(stack.frames) == 1 and first.thickness is None:
        yield NO_THICKNESS
    step = stack.grid().index_to_lps[:3, 0]
    tilt = np.degrees(np.arctan2(np.linalg.norm(np.cross(step, first.normal)), step @ first.normal))
    if tilt >= _NOTED_TILT_DEGREES:
        yield (
            f"The slices are tilted by {tilt:.1f} degrees. Viewers built on ITK misplace NIfTI "
            "maps of such a scan; use --output_format dicom for them."
        )


def _planes(frames: Sequence[Frame]) -> Iterator[Voxels]:
    if not frames[0].file.syntax.is_compressed:
        yield from starmap(_to_hu, _encoded(frames))
        return
    with ThreadPoolExecutor(_DECODING_THREADS, thread_name_prefix="decode") as pool:
        ahead: deque[Future[Voxels]] = deque()
        for data, frame in _encoded(frames):
            ahead.append(pool.submit(_to_hu, data, frame))
            if len(ahead) > 2 * _DECODING_THREADS:
                yield ahead.popleft().result()
        yield from (plane.result() for plane in ahead)


def _encoded(frames: Sequence[Frame]) -> Iterator[tuple[bytes, Frame]]:
    for file, group in groupby(frames, key=lambda frame: frame.file):
        members = list(group)
        yield from zip(frame_bytes(file, [frame.index for frame in members]), members, strict=True)


def _to_hu(data: bytes, frame: Frame) -> Voxels:
    stored = decode_frame(data, frame.file)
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
