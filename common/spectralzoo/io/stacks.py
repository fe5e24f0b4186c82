"""One image stack: a TIFF file, a NIfTI file, or a folder of TIFF slices. Read plane by plane."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from spectralzoo.io.errors import InputError, reading, truncated
from spectralzoo.io.geometry import Shape, Voxels
from spectralzoo.io.limits import check_shape

TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")

_MM_PER_RESOLUTION_UNIT = {tifffile.RESUNIT.INCH: 25.4, tifffile.RESUNIT.CENTIMETER: 10.0}
# Programs that know no voxel size write a screen's or a printer's resolution.
_PLACEHOLDER_RESOLUTIONS = (1, 72, 96, 100, 150, 300, 600)


@dataclass(frozen=True)
class VoxelSize:
    """The steps between slices, rows and columns, in a unit that ImageJ knows."""

    steps: tuple[float, float, float]
    unit: str


@dataclass(frozen=True)
class Stack:
    """A stack of (slices, rows, columns), whose values are whole numbers if `is_integer`."""

    source: Path
    shape: Shape
    is_integer: bool
    voxel_size: VoxelSize | None
    reader: Callable[[Iterable[int]], Iterator[np.ndarray]]

    def planes(self, indices: Sequence[int]) -> Iterator[Voxels]:
        """The slices with these rising indices."""
        with reading(self.source, "a stack"):
            for index, plane in zip(indices, self.reader(indices), strict=True):
                if not np.isfinite(plane).all():
                    raise InputError(
                        f"{self.source}: slice {index} holds NaN or infinite voxels; "
                        "replace them with the value of air."
                    )
                yield plane.astype(np.float32, copy=False)


def planes_together(stacks: Sequence[Stack], indices: Sequence[int]) -> Iterator[Voxels]:
    """(stacks, rows, columns) for each of these rising indices."""
    return map(np.stack, zip(*(stack.planes(indices) for stack in stacks), strict=True))


def is_stack_file(path: Path) -> bool:
    return path.name.lower().endswith(TIFF_SUFFIXES + NIFTI_SUFFIXES) and not path.is_dir()


def entries(folder: Path) -> list[Path]:
    """What a folder holds, less hidden entries, in natural order: ``bin_9`` before ``bin_10``."""

    def natural(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", path.name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    return sorted((path for path in folder.iterdir() if path.name[0] != "."), key=natural)


def open_stack(path: Path) -> Stack:
    """Read a stack's header."""
    is_nifti = path.name.lower().endswith(NIFTI_SUFFIXES)
    with reading(path, "NIfTI" if is_nifti else "TIFF"):
        stack = (_open_slices if path.is_dir() else _open_nifti if is_nifti else _open_tiff)(path)
    check_shape(stack.shape, path)
    return stack


def stack_of_array(values: np.ndarray, name: Path) -> Stack:
    """A stack of (slices, rows, columns) in memory."""
    is_integer = values.dtype.kind != "f"
    return Stack(name, values.shape, is_integer, None, partial(map, values.__getitem__))


def _open_tiff(path: Path) -> Stack:
    with tifffile.TiffFile(path) as tiff:
        if not _lists_every_page(tiff):
            raise truncated(path)
        first, runs = tiff.series[0], _runs(tiff)
        if not first.axes.endswith("YX") or sum(length > 1 for length in first.shape[:-2]) > 1:
            raise InputError(
                f"{path}: holds colours or several channels (axes {first.axes}); "
                "save each energy bin as a grey-scale stack of its own."
            )
        if any((run.shape[-2:], run.dtype) != (first.shape[-2:], first.dtype) for run, _ in runs):
            raise InputError(f"{path}: its slices differ in size or type; export it again.")
        slices = sum(count for _, count in runs)
        claimed = (tiff.imagej_metadata or {}).get("images", slices)
        end = 0 if first.dataoffset is None else first.dataoffset + first.nbytes
        if slices < claimed or end > path.stat().st_size:
            raise truncated(path)
        shape = (slices, first.shape[-2], first.shape[-1])
        is_integer = first.dtype.kind != "f"
        return Stack(path, shape, is_integer, _voxel_size(tiff), partial(_read_tiff, path))


def _lists_every_page(tiff: tifffile.TiffFile) -> bool:
    """Whether the chain of pages ends as it should. At a break, tifffile reads a shorter stack."""
    last = tiff.pages[-1]
    if (offset := tiff.pages.next_page_offset) is None:
        return False
    tiff.filehandle.seek(offset)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    return following == 0 and last.size > 0


def _runs(tiff: tifffile.TiffFile) -> list[tuple[tifffile.TiffPageSeries, int]]:
    """The series, less thumbnails, and their slices. A stack that was appended to has many."""
    first = tiff.series[0].keyframe
    return [
        (run, math.prod(run.shape[:-2]))
        for run in tiff.series
        if run.keyframe.imagewidth >= first.imagewidth
        or run.keyframe.imagelength >= first.imagelength
    ]


def _read_tiff(path: Path, indices: Iterable[int]) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as tiff:
        places = [(run, index, count) for run, count in _runs(tiff) for index in range(count)]
        for run, index, count in map(places.__getitem__, indices):
            plane = run.shape[-2:]
            if run.dataoffset is not None:  # Above 4 GB, ImageJ lists only the first page.
                pixels = math.prod(plane)
                start = run.dataoffset + index * pixels * run.dtype.itemsize
                dtype = tiff.byteorder + run.dtype.char
                yield tiff.filehandle.read_array(dtype, pixels, start).reshape(plane)
            else:
                page, layer = divmod(index, count // len(run))
                yield run.asarray(key=page).reshape(-1, *plane)[layer]


def _voxel_size(tiff: tifffile.TiffFile) -> VoxelSize | None:
    page = tiff.pages.first
    if tiff.is_ome and tiff.ome_metadata:
        sizes = dict(re.findall(r'PhysicalSize([XYZ](?:Unit)?)="([^"]+)"', tiff.ome_metadata))
        if "X" in sizes:
            z, y, x = (float(sizes.get(axis, sizes["X"])) for axis in "ZYX")
            return VoxelSize((z, y, x), _ascii_unit(sizes.get("XUnit", "um")))
    if min(page.resolution) <= 0:
        return None
    x, y = (1 / per_unit for per_unit in page.resolution)
    imagej = tiff.imagej_metadata or {}
    if imagej.get("unit", "pixel") not in ("pixel", "pixels"):
        # ImageJ leaves out a spacing of 1; a single slice has none.
        z = imagej.get("spacing", 1.0 if imagej.get("images", 1) > 1 else x)
        return VoxelSize((abs(float(z)), y, x), _ascii_unit(str(imagej["unit"])))
    mm = _MM_PER_RESOLUTION_UNIT.get(tifffile.RESUNIT(page.resolutionunit))
    if mm is None or round(page.resolution[0]) in _PLACEHOLDER_RESOLUTIONS:
        return None
    return VoxelSize((mm * x, mm * y, mm * x), "mm")


def _ascii_unit(unit: str) -> str:
    return "um" if re.fullmatch(r"(?i)(\\u00b5|[^ -~]+)m", unit) else unit


def _open_slices(folder: Path) -> Stack:
    files = [path for path in entries(folder) if path.suffix.lower() in TIFF_SUFFIXES]
    if not files:
        raise InputError(f"{folder}: holds no TIFF slices; give a stack or a folder of slices.")
    _check_numbering(files)
    first = _open_tiff(files[0])
    with tifffile.TiffFile(files[0]) as tiff:
        dtype = tiff.series[0].dtype

    def read(indices: Iterable[int]) -> Iterator[np.ndarray]:
        for file in map(files.__getitem__, indices):
            with reading(file, "TIFF"):
                plane = tifffile.imread(file)
            if (plane.squeeze().shape, plane.dtype) != (first.shape[1:], dtype):
                raise InputError(
                    f"{file}: is not one slice of {first.shape[1]} x {first.shape[2]} pixels of "
                    f"{dtype} like {files[0].name}; move it out of the folder."
                )
            yield plane.squeeze()

    return Stack(folder, (len(files), *first.shape[1:]), first.is_integer, first.voxel_size, read)


def _check_numbering(files: Sequence[Path]) -> None:
    """Refuse a gap in evenly numbered slices, which would put this bin out of step with others."""
    numbers = [re.findall(r"\d+", file.stem) for file in files]
    if len(files) < 3 or not all(numbers):
        return
    steps = np.diff([int(found[-1]) for found in numbers])
    if steps.max() > steps.min() > 0:
        raise InputError(
            f"{files[int(steps.argmax())]}: the slices after it are missing; "
            "copy them, or number the slices evenly."
        )


def _open_nifti(path: Path) -> Stack:
    import nibabel

    image = nibabel.load(path)
    assert isinstance(image, nibabel.Nifti1Image)
    columns, rows, slices, *volumes = (*image.shape, 1)
    if math.prod(volumes) > 1:
        raise InputError(f"{path}: holds several volumes; save each energy bin in its own file.")

    def read(indices: Iterable[int]) -> Iterator[np.ndarray]:
        # Left open, or a compressed file would be inflated from its start for every slice.
        with nibabel.openers.Opener(str(path)) as file:
            voxels = type(image).from_stream(file.fobj).dataobj
            for index in indices:
                plane = voxels[:, :, index] if voxels.ndim > 2 else voxels[:, :]
                if index == slices - 1:
                    file.read()  # gzip checks its sum only at the end.
                yield plane.reshape(columns, rows).T

    x, y, z, *_ = (float(f"{step:.7g}") for step in (*image.header.get_zooms(), 1))
    unit = {"meter": "m", "micron": "um"}.get(image.header.get_xyzt_units()[0], "mm")
    is_integer = image.get_data_dtype().kind != "f" and getattr(image.dataobj, "slope", 1) == 1
    return Stack(path, (slices, rows, columns), is_integer, VoxelSize((z, y, x), unit), read)
