"""What a map holds, and what the writer of any format must offer."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.geometry import Voxels

#: The step and the range of each unit's 16-bit integers. A power of two is exact in a header's
#: float32, so a fraction of 1 reads back as 1 and not as 1.00000002.
_ENCODINGS = {
    "fraction": (2.0**-14, 0, 2**14),
    "HU": (1.0, -(2**15), 2**15 - 1),
    "mg/mL": (2.0**-7, 0, 2**15 - 1),
}


@dataclass(frozen=True)
class MapSpec:
    """One output map. It is `estimated` if it comes from one energy and not from a measurement.

    In DICOM a `parametric` map also has a float form; any other is a CT image alone.
    """

    name: str
    unit: Literal["fraction", "HU", "mg/mL"]
    description: str
    estimated: bool
    parametric: bool = True

    @property
    def step(self) -> float:
        """The value of one count of `quantise`."""
        return _ENCODINGS[self.unit][0]

    @property
    def count_range(self) -> tuple[int, int]:
        """The lowest and the highest count of `quantise`."""
        return _ENCODINGS[self.unit][1:]

    @property
    def window(self) -> tuple[float, float]:
        """The values that a viewer first shows as black and as white."""
        return {"fraction": (0, 1), "HU": (-160, 239), "mg/mL": (0, 15)}[self.unit]

    def quantise(self, values: Voxels) -> NDArray[np.int16]:
        """The nearest counts of `step`, C-ordered and little-endian, saturating at the ends."""
        counts = values * np.float32(1 / self.step)
        np.rint(counts, out=counts)
        return np.clip(counts, *self.count_range, out=counts).astype("<i2", order="C")


class MapSink(Protocol):
    """The files of one map in one format."""

    def write(self, planes: Voxels) -> None:
        """Append (plane, row, column) values that lie on the input's own grid."""

    def finish(self) -> None:
        """Complete the files, after the last plane."""

    def close(self) -> None:
        """Release open files, finished or not."""
