"""What ``calibrate`` does for rock: measure discs of known minerals in each bin."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.cores import Core, open_core
from spectralzoo.io.tables import Row, read_table
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.workflows.calibration import Values, pooled_values, publish_basis
from spectralzoo.workflows.rock.bases import check_basis

COLUMNS = ("material", "column", "row", "slice", "radius")


def calibrate(folder: str | Path, rois: str | Path, output_dir: str | Path) -> None:
    """Write the ``basis.yaml`` of a core's scanner, from a table with `COLUMNS` in pixels."""
    core = open_core(Path(folder), exclude=Path(output_dir))
    values = pooled_values(_regions(core, read_table(Path(rois), required=COLUMNS).rows))
    check_basis(BinBasis.measured({name: row.tolist() for name, row in values.items()}), Path(rois))
    publish_basis(output_dir, values)


def _regions(core: Core, rows: Sequence[Row]) -> Iterator[tuple[Row, Values]]:
    by_slice = defaultdict(list)
    for row in rows:
        index = row.number("slice")
        if not (index.is_integer() and 0 <= index < core.shape[0]):
            raise row.error("slice", f"is not in the stack; count from 0 to {core.shape[0] - 1}")
        by_slice[int(index)].append(row)
    indices = sorted(by_slice)
    for index, image in zip(indices, core.slices(indices), strict=True):
        for row in by_slice[index]:
            values = image[:, _disc(row, *core.shape[1:])].astype(np.float64)
            # Exports pad the reconstructed field with zeros, which are not the air's grey value.
            is_measured = values.any(axis=0)
            yield row, values[:, is_measured] if is_measured.any() else values


def _disc(row: Row, rows: int, columns: int) -> NDArray[np.bool_]:
    for name, length in (("row", rows), ("column", columns)):
        if not 0 <= row.number(name) <= length - 1:
            raise row.error(name, f"is not in the image; count pixels from 0 to {length - 1}")
    down, right = np.ogrid[:rows, :columns]
    disc = np.hypot(down - row.number("row"), right - row.number("column")) <= row.number("radius")
    if not disc.any():
        raise row.error("radius", "takes in no pixel; give the disc's radius in pixels")
    return disc
