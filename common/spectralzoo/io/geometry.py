"""Voxel grids in the patient, and the turn from any stored axis order to the axial frame."""

from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError
from spectralzoo.io.limits import check_shape

Shape = tuple[int, int, int]
Voxels = NDArray[np.float32]

#: Turns NIfTI's patient coordinates into DICOM's, and back.
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

NO_THICKNESS = "The only slice states no thickness, so volumes are for 1 mm."


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of a C-ordered array lie.

    `index_to_lps` (4 x 4) takes (index 0, index 1, index 2, 1) to the voxel's centre in DICOM
    patient millimetres. Its axes need not be orthogonal: gantry tilt is a shear. It is a
    guess unless `is_oriented`.
    """

    shape: Shape
    index_to_lps: NDArray[np.float64]
    is_oriented: bool = True

    @classmethod
    def from_fastest_first(
        cls, shape: Shape, affine: NDArray[np.float64], *, is_oriented: bool = True
    ) -> Grid:
        """The grid of a file that lists its fastest axis first, as NIfTI, NRRD and MHA do."""
        return cls((shape[2], shape[1], shape[0]), affine[:, [2, 1, 0, 3]], is_oriented)

    @property
    def nifti_affine(self) -> NDArray[np.float64]:
        """From indices, fastest axis first, to the patient coordinates of NIfTI and MONAI."""
        return RAS_TO_LPS @ self.index_to_lps[:, [2, 1, 0, 3]]

    @property
    def steps_mm(self) -> NDArray[np.float64]:
        """The distance between neighbouring voxels along each axis."""
        return np.asarray(np.linalg.norm(self.index_to_lps[:3, :3], axis=0))

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.index_to_lps[:3, :3])))

    def check(self, source: Path) -> None:
        """Refuse a grid that is too large, or whose axes do not span a volume."""
        check_shape(self.shape, source)
        finite = np.isfinite(self.index_to_lps).all()
        if not finite or self.voxel_mm3 <= 0.1 * self.steps_mm.prod():
            raise InputError(
                f"{source}: the voxel size or orientation is zero or not a number; "
                "export the scan again with its geometry."
            )


@dataclass(frozen=True)
class AxialFrame:
    """The permutation and flips that bring a stored array nearest to (slice, row, column).

    Rows run from anterior to posterior and columns from the patient's right to left. Slices keep
    their stored direction, so that a file can be streamed from its start. `axes` names the stored
    axis behind each axial one, and `flipped` the axial axes (-2, -1) that run against theirs.
    """

    axes: tuple[int, ...]
    flipped: tuple[int, ...]

    @classmethod
    def of(cls, stored: Grid) -> AxialFrame:
        # Rows are the patient's z, y and x: what slices, rows and columns should follow.
        cosines = stored.index_to_lps[2::-1, :3] / stored.steps_mm
        axes = max(permutations(range(3)), key=lambda order: abs(cosines[range(3), order]).sum())
        return cls(axes, tuple(axis for axis in (-2, -1) if cosines[axis, axes[axis]] < 0))

    def grid(self, stored: Grid) -> Grid:
        """The same voxels, indexed in the axial frame."""
        slices, rows, columns = (stored.shape[axis] for axis in self.axes)
        affine = stored.index_to_lps[:, [*self.axes, 3]]
        for axis in self.flipped:
            affine[:, 3] += affine[:, 3 + axis] * ((rows, columns)[axis] - 1)
            affine[:, 3 + axis] *= -1
        return Grid((slices, rows, columns), affine)

    def from_stored(self, block: Voxels) -> Voxels:
        """A view in the axial frame of a block that is cut along the stored axis `axes[0]`."""
        return np.flip(block.transpose(self.axes), self.flipped)

    def to_stored(self, maps: Voxels) -> Voxels:
        """A view in stored order of a (map, slice, row, column) slab."""
        return np.flip(maps, self.flipped).transpose(0, *(1 + np.argsort(self.axes)))
