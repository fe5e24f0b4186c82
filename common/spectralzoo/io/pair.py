"""A measured dual-energy pair: two scans on one grid, the lower energy first."""

from collections.abc import Iterator

import numpy as np

from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.scan import Scan
from spectralzoo.physics.energies import Energy

# At the lower energy bone and iodine are brighter, and fat is darker.
_DENSE_HU = (200, 2000)
_FAT_HU = (-140, -70)
_SWAPPED_HU = 5.0
_FEWEST_VOXELS = 20
_DECISIVE_VOXELS = 5000


class Pair(Scan):
    """The low-energy scan, on whose grid maps are written, together with the `high` one."""

    def __init__(self, low: Scan, high: Scan) -> None:
        # That the two look like a pair is no news here.
        notes = [note for note in (*low.notes, *high.notes) if "--input_high" not in note]
        super().__init__(
            low.source,
            low.stored,
            low.planes,
            energy=low.energy,
            notes=list(dict.fromkeys(notes)),
            dicom_frames=low.dicom_frames,
        )
        self.high = high
        self.names = f"{low.source} and {high.source}"
        if low.shape != high.shape or not np.allclose(
            low.index_to_lps, high.index_to_lps, rtol=1e-4, atol=1e-3
        ):
            raise InputError(
                f"{self.names} lie on different grids; export both with the same geometry."
            )

    @property
    def energies(self) -> tuple[Energy | None, ...]:
        return self.energy, self.high.energy

    def images(self, size: int) -> Iterator[Voxels]:
        """As `Scan.images`. Raises `InputError` once the voxels show that this is no pair."""
        differs, dense, fat = False, np.zeros(2), np.zeros(2)
        for low, high in zip(self.slabs(size), self.high.slabs(size), strict=True):
            differs = differs or not np.array_equal(low, high)
            dense += _difference_within(_DENSE_HU, low, high)
            fat += _difference_within(_FAT_HU, low, high)
            if dense[0] >= _DECISIVE_VOXELS:
                self._check(differs, dense, fat)
            yield np.stack([low, high], axis=1)
        self._check(differs, dense, fat)

    def _check(self, differs: bool, dense: np.ndarray, fat: np.ndarray) -> None:
        if not differs:
            raise InputError(f"{self.names} are the same image; give the low and the high energy.")
        (count, total), sign, finding = (
            (dense, -1, "bone and iodine are darker")
            if dense[0] >= _FEWEST_VOXELS
            else (fat, 1, "fat is brighter")
        )
        if count >= _FEWEST_VOXELS and sign * total > _SWAPPED_HU * count:
            raise InputError(f"{self.names} look swapped: {finding} in the first; exchange them.")


def _difference_within(window: tuple[int, int], low: Voxels, high: Voxels) -> tuple[int, float]:
    """The number of 2 x 2 blocks whose mean HU lies in a window, and their sum of low - high."""
    low, high = (
        (x[:, :-1:3, :-1:3] + x[:, 1::3, :-1:3] + x[:, :-1:3, 1::3] + x[:, 1::3, 1::3])
        / np.float32(4)
        for x in (low, high)
    )
    inside = (np.minimum(low, high) > window[0]) & (np.maximum(low, high) < window[1])
    return int(inside.sum()), float((low - high)[inside].sum())
