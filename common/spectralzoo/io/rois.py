"""Tables of round regions of interest in patient coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spectralzoo.io.tables import Row, read_table

_GEOMETRY = ("x_mm", "y_mm", "z_mm", "radius_mm")


@dataclass(frozen=True)
class Roi:
    """A disc in one slice, centred in DICOM patient (LPS) millimetres.

    `columns` is the whole row as text; `columns.number(name)` reads a further number from it.
    """

    x_mm: float
    y_mm: float
    z_mm: float
    radius_mm: float
    columns: Row

    @property
    def centre_mm(self) -> tuple[float, float, float]:
        return self.x_mm, self.y_mm, self.z_mm


def read_rois(path: Path, required: Sequence[str] = ()) -> list[Roi]:
    """Read a table with `x_mm`, `y_mm`, `z_mm`, `radius_mm` and any other `required` columns."""
    rois = []
    for row in read_table(path, required=(*_GEOMETRY, *required)).rows:
        x_mm, y_mm, z_mm, radius_mm = map(row.number, _GEOMETRY)
        if radius_mm <= 0:
            raise row.error("radius_mm", "is not positive; give the disc's radius in mm")
        rois.append(Roi(x_mm, y_mm, z_mm, radius_mm, row))
    return rois
