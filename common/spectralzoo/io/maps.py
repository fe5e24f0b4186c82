"""Writing maps slab by slab, back on the input's own voxel grid."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.map_spec import MapSink, MapSpec
from spectralzoo.io.nifti_output import NiftiSink
from spectralzoo.io.reslicing import Reslicer
from spectralzoo.io.scan import Scan

__all__ = ["OUTPUT_FORMATS", "MapSpec", "MapWriter", "check_format", "open_writer"]

OUTPUT_FORMATS = ("nifti", "dicom")

_FIRST_SERIES_NUMBER = 9001
_RESLICE_VOXELS = 8 << 20


def check_format(output_format: str, scan: Scan | None = None) -> None:
    """Refuse a format that is unknown, or that cannot be written for `scan`."""
    if output_format not in OUTPUT_FORMATS:
        raise InputError(
            f"--output_format {output_format} is unknown; use {' or '.join(OUTPUT_FORMATS)}."
        )
    if output_format == "dicom" and scan and not scan.is_dicom:
        raise InputError(
            f"{scan.source}: is not DICOM, so DICOM output has no study to join; "
            "give the DICOM series, or use --output_format nifti."
        )


class MapWriter:
    """Hands slabs to threads that encode and write them. Made by `open_writer`."""

    def __init__(
        self,
        scan: Scan,
        sinks: Sequence[Sequence[MapSink]],
        threads: ThreadPoolExecutor,
        reslicer: Reslicer | None,
    ) -> None:
        self._scan = scan
        self._sinks = sinks
        self._threads = threads
        self._reslicer = reslicer
        self._pending: Future[None] | None = None
        self._slices = 0

    def write(self, slab: Voxels) -> None:
        """Append (map, slice, row, column) values in the frame and order of `Scan.slabs`.

        The slab is copied. An error from writing it is raised by the next call, or on leaving
        the `with` block.
        """
        slices, rows, columns = self._scan.shape
        if slab.shape[:1] + slab.shape[2:] != (len(self._sinks), rows, columns):
            expected = f"({len(self._sinks)}, slices, {rows}, {columns})"
            raise ValueError(f"Expected a slab of shape {expected}, got {slab.shape}.")
        self._slices += slab.shape[1]
        if self._slices > slices:
            raise ValueError(f"Got {self._slices} slices for a scan of {slices}.")
        self._wait()  # One slab in flight bounds the memory when the disk is slow.
        stored = np.array(self._scan.axial_frame.to_stored(slab), dtype=np.float32, order="C")
        self._pending = self._threads.submit(self._store, stored)

    def _store(self, block: Voxels) -> None:
        if not np.isfinite(block).all():
            raise ValueError(f"The maps of {self._scan.source} hold NaN or infinite values.")
        if self._reslicer:
            self._reslicer.add(block)
        else:
            self._emit(block)

    def _emit(self, block: Voxels) -> None:
        list(self._threads.map(_write, self._sinks, block))

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _finish(self) -> None:
        self._wait()
        if self._slices != self._scan.shape[0]:
            raise ValueError(f"Got {self._slices} slices for a scan of {self._scan.shape[0]}.")
        if self._reslicer:
            _, rows, columns = self._scan.stored.shape
            size = max(1, _RESLICE_VOXELS // (len(self._sinks) * rows * columns))
            for block in self._reslicer.blocks(size):
                self._emit(block)
        for sinks in self._sinks:
            for sink in sinks:
                sink.finish()


@contextmanager
def open_writer(
    output_format: str, scan: Scan, folder: Path, specs: Sequence[MapSpec]
) -> Iterator[MapWriter]:
    """Write one map per spec under `folder`.

    The files are complete once the block is left without an error. After an error they are not,
    so write to a folder that is moved into place afterwards.
    """
    check_format(output_format, scan)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        sinks: list[list[MapSink]] = [[] for _ in specs]
        for index, spec in enumerate(specs):
            for sink in _sinks(output_format, scan, folder, spec, index):
                stack.callback(_abandon, sink)
                sinks[index].append(sink)
        reslicer = None
        if (slice_axis := scan.axial_frame.axes[0]) != 0:
            reslicer = stack.enter_context(closing(Reslicer(1 + slice_axis, 1, folder)))
        # One thread deals the maps out, and the others leave a core to the network.
        count = 1 + max(1, min(len(specs), (os.cpu_count() or 1) - 1))
        threads = stack.enter_context(ThreadPoolExecutor(count, thread_name_prefix="map-writer"))
        writer = MapWriter(scan, sinks, threads, reslicer)
        yield writer
        writer._finish()


def _write(sinks: Sequence[MapSink], planes: Voxels) -> None:
    for sink in sinks:
        sink.write(planes)


def _sinks(
    output_format: str, scan: Scan, folder: Path, spec: MapSpec, index: int
) -> list[MapSink]:
    if output_format == "nifti":
        return [NiftiSink(folder / f"{spec.name}.nii.gz", scan.stored, spec)]

    # Only here, because highdicom is slow to import and needs pydicom 3.
    from spectralzoo.io.dicom.derived_images import DerivedImageSink
    from spectralzoo.io.dicom.parametric_maps import ParametricMapSink

    number = _FIRST_SERIES_NUMBER + index
    if not spec.parametric:
        return [DerivedImageSink(folder / "dicom" / spec.name, scan, spec, number)]
    return [
        ParametricMapSink(folder / "dicom" / spec.name, scan, spec, number + 100),
        DerivedImageSink(folder / "dicom_viewer" / spec.name, scan, spec, number + 200),
    ]


def _abandon(sink: MapSink) -> None:
    # On a full disk closing fails too, and must not hide the error that ended the run.
    with suppress(OSError):
        sink.close()
