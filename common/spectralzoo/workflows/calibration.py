"""Turn regions of known materials into a basis for the scanner that imaged them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.basis_file import material_name, write_basis
from spectralzoo.io.tables import Row
from spectralzoo.physics.energies import Energy
from spectralzoo.workflows.store import OutputStore

BASIS_FILE = "basis.yaml"

Values = NDArray[np.float64]

logger = logging.getLogger(__name__)


def material_of(row: Row) -> str:
    """The material that a row of a table of regions names."""
    try:
        return material_name(row["material"])
    except ValueError:
        raise row.error("material", "cannot name a map; use letters, digits, - and _") from None


def pooled_values(regions: Iterable[tuple[Row, Values]]) -> dict[str, Values]:
    """Each material's mean (images,), from its regions' rows and pixels (images, pixels)."""
    pixels = defaultdict(list)
    for row, values in regions:
        pixels[material_of(row)].append(values)
    return {name: np.hstack(parts).mean(axis=1, dtype=np.float64) for name, parts in pixels.items()}


def publish_basis(
    output_dir: str | Path,
    values: Mapping[str, Values],
    energies: Sequence[Energy] = (),
    iodine_mg_ml: Mapping[str, float] | None = None,
) -> None:
    """Write ``basis.yaml``, unless that would replace a file that the user wrote or edited."""
    store = OutputStore(Path(output_dir))
    with store.publish(BASIS_FILE) as path:
        write_basis(path, {k: row.tolist() for k, row in values.items()}, energies, iodine_mg_ml)
    for name, row in values.items():
        logger.info("%-16s %s", name, "  ".join(f"{value:10.5g}" for value in row))
    logger.info("Wrote %s; pass it as --basis.", store.root / BASIS_FILE)
