"""The ``simulate`` job: a CT scan becomes helical raw data."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from spectralzoo.io.cases import Case
from spectralzoo.io.errors import InputError
from spectralzoo.io.masks import read_mask
from spectralzoo.io.rawdata_files import RAWDATA, write_geometry, write_views
from spectralzoo.io.scan import Scan
from spectralzoo.physics.cone_beam import Volume
from spectralzoo.physics.helix import Helix, Indices
from spectralzoo.physics.shadows import Lesion
from spectralzoo.reports.sinograms import Cut, save_cuts
from spectralzoo.simulation.rawdata import WATER_PER_MM, SimulatedRawData, attenuation, helix_around
from spectralzoo.workflows.rawdata import SIMULATED

_VIEWS_AT_ONCE = 64
_SLICES_AT_ONCE = 16


def scanner(**settings: Any) -> Helix:
    """A `Helix` from flags of the same names."""
    names = [field.name for field in fields(Helix)]
    if unknown := sorted(settings.keys() - set(names)):
        raise InputError(f"A scanner has no {unknown[0]}; use one of {', '.join(names)}.")
    try:
        return Helix(**settings)
    except ValueError as error:
        raise InputError(f"--{error}.") from None


def attenuation_volume(scan: Scan) -> Volume:
    """A scan as attenuation per mm, at four bytes a voxel."""
    slices, rows, columns = scan.shape
    values = np.empty((rows, columns, slices), np.float32)
    for index, slab in enumerate(scan.slabs(_SLICES_AT_ONCE)):
        first = index * _SLICES_AT_ONCE
        values[..., first : first + len(slab)] = attenuation(slab).transpose(1, 2, 0)
    return Volume.upright(values, scan.index_to_lps[:, [1, 2, 0, 3]])


def check_inside(scan: Scan, lesion: Lesion, origin: Path | str) -> None:
    """Refuse a lesion, whose mask may have any grid, if its centre lies outside the scan."""
    index = np.linalg.solve(scan.index_to_lps, [*lesion.centre, 1])[:3]
    if (index < -0.5).any() or (index > np.array(scan.shape) - 0.5).any():
        raise InputError(
            f"{origin}: the lesion is outside the scanned range of {scan.source}; "
            "give a mask drawn on that scan."
        )


def blocks(views: range, name: str) -> Iterator[Indices]:
    """A few views at a time, under a progress bar."""
    with tqdm(desc=name, total=len(views), unit="view", file=sys.stdout) as progress:
        for first in range(0, len(views), _VIEWS_AT_ONCE):
            block = np.array(views[first : first + _VIEWS_AT_ONCE])
            yield block
            progress.update(len(block))


@dataclass(frozen=True)
class SimulateJob:
    """Writes ``rawdata.nii`` as its views are projected. With a mask, only that lesion's views."""

    scanner: Helix
    photons: float
    seed: int = 0

    def __call__(self, case: Case[tuple[Scan, Path | None]], folder: Path) -> dict[str, Any]:
        scan, mask = case.open()
        lesion = None
        if mask is not None:
            check_inside(scan, lesion := read_mask(mask), mask)
        volume = attenuation_volume(scan)
        helix = helix_around(volume, self.scanner)
        if lesion:
            seen = lesion.views(helix.geometry())
            # One view to spare at each end shows `locate` that none is missing.
            helix = helix.part(range(seen.start - 1, seen.stop + 1))
        rawdata = SimulatedRawData([volume], helix.geometry(), self.photons, self.seed)

        views, central_rows = range(helix.views), []
        detector = rawdata.geometry.detector
        with write_views(folder / RAWDATA, detector, views, np.float32, "line integrals") as write:
            for block in blocks(views, case.name):
                write(integrals := rawdata.read(block))
                central_rows.append(integrals[:, helix.rows // 2].copy())
        simulation = {"photons": self.photons, "seed": self.seed, "water_per_mm": WATER_PER_MM}
        write_geometry(folder / RAWDATA, helix, simulation)

        middle = helix.views // 2
        cuts = [
            Cut("The central row", np.concatenate(central_rows), "view", (0, helix.views - 1)),
            Cut(f"View {middle}", rawdata.read(np.array([middle]))[0], "row", (0, helix.rows - 1)),
        ]
        save_cuts(folder / "preview.png", cuts, [SIMULATED])
        return {
            "views": helix.views,
            "turns": round(helix.views / helix.views_per_turn, 3),
            "table_direction": helix.table_direction,
            **simulation,
            "caveats": [SIMULATED],
            "notes": scan.notes,
        }
