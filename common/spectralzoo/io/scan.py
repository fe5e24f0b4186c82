"""A CT scan in HU, presented in the axial frame whatever its format and stored axis order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spectralzoo.io.geometry import AxialFrame, Grid, Voxels
from spectralzoo.io.hounsfield import padding_to_air
from spectralzoo.io.limits import check_shape
from spectralzoo.io.reslicing import Reslicer
from spectralzoo.physics.energies import Energy

if TYPE_CHECKING:
    from spectralzoo.io.dicom.headers import Frame

_RESLICE_VOXELS = 8 << 20


class Scan:
    """A checked scan whose voxels are read on demand.

    Arrays are (slice, row, column): rows run from anterior to posterior, columns from the
    patient's right to left, and slices either way. Axes are permuted and flipped, never resampled.

    Attributes:
        source: The file or folder, for messages.
        shape: (slices, rows, columns).
        index_to_lps: 4 x 4, from (slice, row, column, 1) to DICOM patient millimetres.
        pixel_mm: The step from row to row, and from column to column.
        slice_mm: The distance between the planes of neighbouring slices.
        voxel_ml: The volume of one voxel.
        energy: The tube voltage or keV, where the input states one.
        notes: What the user should know, such as a gap in the series.
        stored: The input's own grid, on which maps are written.
        axial_frame: The turn between `stored` and the arrays.
        dicom_frames: The source image of each stored plane; empty unless the input is DICOM.
    """

    def __init__(
        self,
        source: Path,
        stored: Grid,
        planes: Callable[[], Iterator[Voxels]],
        *,
        energy: Energy | None = None,
        notes: Sequence[str] = (),
        dicom_frames: Sequence[Frame] = (),
    ) -> None:
        """`planes` starts a new pass over the first axis of `stored`, in HU."""
        stored.check(source)
        self.source = source
        self.stored = stored
        self.energy = energy
        self.notes = list(notes)
        self.dicom_frames = dicom_frames
        self.planes = planes

        self.axial_frame = AxialFrame.of(stored)
        axial = self.axial_frame.grid(stored)
        check_shape(axial.shape, source)
        self.shape = axial.shape
        self.index_to_lps = axial.index_to_lps
        pixel_area = float(np.linalg.norm(np.cross(*axial.index_to_lps[:3, 1:3].T)))
        # Rounded to what a header's float32 can mean, so that reports say 0.8 and not 0.80000001.
        self.slice_mm, row_mm, column_mm = (
            float(f"{step:.7g}") for step in (axial.voxel_mm3 / pixel_area, *axial.steps_mm[1:])
        )
        self.pixel_mm = (row_mm, column_mm)
        self.voxel_ml = axial.voxel_mm3 / 1000

    @property
    def is_dicom(self) -> bool:
        return bool(self.dicom_frames)

    @property
    def energies(self) -> tuple[Energy | None, ...]:
        """What the input states for each of its images."""
        return (self.energy,)

    def slabs(self, size: int) -> Iterator[Voxels]:
        """The scan in HU, `size` slices at a time, with padding turned to air."""
        if size < 1:
            raise ValueError(f"A slab needs at least one slice, got {size}.")
        blocks = self._blocks(size) if self.axial_frame.axes[0] == 0 else self._resliced(size)
        for block in blocks:
            slab = self.axial_frame.from_stored(block)
            # NumPy calls a flipped axis of length 1 contiguous, but torch refuses its stride.
            is_plain = slab.flags.c_contiguous and min(slab.strides) > 0
            yield padding_to_air(slab if is_plain else slab.copy())

    def images(self, size: int) -> Iterator[Voxels]:
        """As `slabs`, with an axis for the `energies`: (slices, images, rows, columns)."""
        return (slab[:, None] for slab in self.slabs(size))

    def read(self) -> Voxels:
        """The whole scan in HU, at four bytes a voxel. Prefer `slabs` for large ones."""
        volume = np.empty(self.shape, dtype=np.float32)
        for index, slab in enumerate(self.slabs(8)):
            volume[8 * index : 8 * index + 8] = slab
        return volume

    def _blocks(self, size: int) -> Iterator[Voxels]:
        planes = self.planes()
        while block := list(islice(planes, size)):
            yield np.stack(block)

    def _resliced(self, size: int) -> Iterator[Voxels]:
        _, rows, columns = self.stored.shape
        with closing(Reslicer(axis_in=0, axis_out=self.axial_frame.axes[0])) as reslicer:
            for block in self._blocks(max(1, _RESLICE_VOXELS // (rows * columns))):
                reslicer.add(block)
            yield from reslicer.blocks(size)
