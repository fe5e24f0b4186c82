"""``calibrate`` for a dual-energy scanner: a basis from regions of a phantom or a patient."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spectralzoo.io.errors import InputError
from spectralzoo.io.pairs import find_pairs
from spectralzoo.io.rois import read_rois
from spectralzoo.io.tables import Row
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.energies import Energy
from spectralzoo.physics.inversion import spans_plane
from spectralzoo.transforms.energies import pair_energies, pair_values, parse_energies
from spectralzoo.workflows.calibration import Values, material_of, pooled_values, publish_basis
from spectralzoo.workflows.regions import locate_roi

IODINE = "iodine"
# What iodine is dissolved in, where one concentration cannot show it: the first that has a region.
SOLVENTS = ("blood", "water", "muscle")

logger = logging.getLogger(__name__)


def calibrate_pair(
    low: str | Path,
    high: str | Path,
    rois: str | Path,
    energies: str | Sequence[str] | None,
    start: Basis,
    output_dir: str | Path,
) -> None:
    """Write ``basis.yaml`` with each material's CT numbers in this pair.

    Args:
        rois: A table of discs with a `material` and, for iodine, `mg_ml`.
        start: If the table names only its materials, the others are added at their tabulated
            values, so that its weights still serve. Its iodine sets the pure material's mg/mL.
    """
    table = read_rois(Path(rois), required=("material",))
    pair = find_pairs(Path(low), Path(high)).cases[0].open()
    known = pair_energies(parse_energies(energies), pair.energies, str(pair.source))
    discs = [locate_roi(roi, pair) for roi in table]
    pixels = {}
    for index, (images,) in enumerate(pair.images(1)):
        for number, disc in enumerate(discs):
            if disc.slice_index == index:
                pixels[number] = images[:, disc.rows, disc.columns]
    regions = [(roi.columns, pixels[number]) for number, roi in enumerate(table)]

    values, iodine_mg_ml = pooled_values(regions), {}
    if IODINE in values:
        rods = [region for region in regions if material_of(region[0]) == IODINE]
        iodine_mg_ml[IODINE] = start.iodine_mg_ml.get(IODINE, 40.0)
        values[IODINE] = _pure_iodine(rods, values, iodine_mg_ml[IODINE])
    if values.keys() < set(start.materials):
        logger.warning(
            "Tabulated, not measured: %s", ", ".join(sorted({*start.materials} - {*values}))
        )
        values = _completed(values, start, known, str(pair.source))
        iodine_mg_ml = dict(start.iodine_mg_ml)
    if not spans_plane(np.array([*values.values()])):
        raise InputError(
            f"{rois}: a basis needs three materials that are not on one line; add one."
        )
    publish_basis(output_dir, values, known, iodine_mg_ml)


def _pure_iodine(
    rods: Sequence[tuple[Row, Values]], values: Mapping[str, Values], mg_ml: float
) -> Values:
    """The straight line through the rods' CT numbers, followed to `mg_ml`."""
    points = [(_concentration(row), pixels.mean(axis=1)) for row, pixels in rods]
    row = rods[0][0]
    if len({concentration for concentration, _ in points}) == 1:
        solvent = next((values[name] for name in SOLVENTS if name in values), None)
        if solvent is None or points[0][0] == 0:
            raise row.error(
                "mg_ml", "is the only one; add a second, or a region of water or muscle"
            )
        points.append((0.0, solvent))
    concentrations, means = zip(*points, strict=True)
    slope, intercept = np.polyfit(concentrations, np.array(means, dtype=np.float64), 1)
    if slope.min() <= 0:
        raise row.error("mg_ml", "does not rise with the regions' HU; check their positions")
    return intercept + mg_ml * slope


def _concentration(row: Row) -> float:
    if "mg_ml" not in row:
        raise InputError(f"{row.table.path}: has no mg_ml column; add each iodine region's.")
    if (mg_ml := row.number("mg_ml")) < 0:
        raise row.error("mg_ml", "is negative; give the iodine's concentration")
    return mg_ml


def _completed(
    values: Mapping[str, Values], start: Basis, energies: Sequence[Energy], source: str
) -> dict[str, Values]:
    _, tabulated = pair_values(start, energies, (None, None), source)
    return {**dict(zip(start.materials, tabulated, strict=True)), **values}
