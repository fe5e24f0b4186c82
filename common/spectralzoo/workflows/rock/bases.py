"""The flags ``--minerals``, ``--bins_kev`` and ``--basis``, as bases."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spectralzoo.io.basis_file import read_basis
from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.physics.least_squares import MAX_MATERIALS
from spectralzoo.physics.minerals import MINERALS, PORE, VOID_NAMES, BinBasis, Bins, mineral

logger = logging.getLogger(__name__)


def trained_basis(minerals: str | Path | Sequence[str], bins_kev: object) -> BinBasis:
    """What a network is trained on: minerals by their names, or those of a basis file."""
    bins = _parse_bins(bins_kev)
    if isinstance(minerals, str | Path) and Path(minerals).is_file():
        basis = _from_file(Path(minerals), bins)
        if not basis.has_void or basis.contrast.min() <= 0:
            raise InputError(
                f"{minerals}: training needs a pore that is darker than every mineral; "
                "calibrate again with a region of pore or air."
            )
        return basis
    names = [name for text in listed(minerals) if (name := text.casefold()) not in VOID_NAMES]
    if not names or not MINERALS.keys() >= set(names):
        raise InputError(
            f"'{','.join(listed(minerals))}' is neither a basis file nor a list of minerals "
            f"among {', '.join(MINERALS)}."
        )
    return BinBasis.tabulated({name: mineral(name) for name in names}, bins)


def scan_basis(path: str | Path | None, trained: BinBasis, bins_kev: object) -> BinBasis:
    """What the input's values mean: as the file of ``--basis`` says, or else as in training."""
    if path is None:
        return trained
    basis = _from_file(Path(path), _parse_bins(bins_kev))
    known = [name for name in basis.materials if name in trained.materials]
    if basis.has_void or len(known) < 2 or basis.bins != trained.bins:
        return basis
    logger.warning("%s has no pore; its value is extrapolated from %s and %s.", path, *known[:2])
    (light, dense), (trained_light, trained_dense) = (
        [one.values[one.materials.index(name)] for name in known[:2]] for one in (basis, trained)
    )
    slope = (dense - light) / (trained_dense - trained_light)
    void = light + slope * (trained.values[0] - trained_light)
    return BinBasis((PORE, *basis.materials), np.vstack([void, basis.values]))


def _from_file(path: Path, bins: Bins) -> BinBasis:
    if not path.is_file():
        raise InputError(f"--basis {path} is no file; give the basis.yaml that calibrate wrote.")
    stated = read_basis(path)
    solids = [name for name in stated.materials if name not in VOID_NAMES]
    if stated.measured.keys() == set(stated.materials):
        basis = BinBasis.measured(stated.measured)
    elif solids and stated.composition.keys() >= set(solids):
        basis = BinBasis.tabulated({name: stated.composition[name] for name in solids}, bins)
    else:
        raise InputError(f"{path}: give values for every material, or a formula for every mineral.")
    check_basis(basis, path)
    return basis


def check_basis(basis: BinBasis, source: Path) -> None:
    """Refuse materials that no decomposition could tell apart."""
    if not 2 <= len(basis.materials) <= MAX_MATERIALS:
        raise InputError(
            f"{source}: names {len(basis.materials)} materials; give from 2 to {MAX_MATERIALS}."
        )
    if sum(name in VOID_NAMES for name in basis.materials) > 1:
        raise InputError(f"{source}: names empty space twice; call pores and air both {PORE}.")
    if (
        len(np.unique(basis.values, axis=0)) < len(basis.values)
        or not np.ptp(basis.values, 0).all()
    ):
        raise InputError(
            f"{source}: two materials have the same values, or all are the same in one bin; "
            "put each region on its own material."
        )


def _parse_bins(bins_kev: object) -> Bins:
    """From ``20-30,30-40`` or ``[[20, 30], [30, 40]]``."""
    edges = [float(number) for number in re.findall(r"\d+\.?\d*", str(bins_kev))]
    bins = list(zip(edges[::2], edges[1::2], strict=False))
    is_ordered = bins == sorted(set(bins)) and all(10 <= low < high <= 500 for low, high in bins)
    if not bins or len(edges) % 2 or not is_ordered:
        raise InputError(
            f"--bins_kev {bins_kev} is no list of rising bins within 10 to 500 keV; "
            "write one such as 25-35,45-55."
        )
    return bins
