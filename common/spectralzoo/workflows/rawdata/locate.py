"""The ``locate`` job: a mask on the CT becomes a run of views, and a mask on those views."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spectralzoo.io.cases import Case
from spectralzoo.io.rawdata import StoredRawData
from spectralzoo.io.rawdata_files import write_views
from spectralzoo.physics.lesion_windows import FollowingCrop, Shadow
from spectralzoo.physics.shadows import Lesion
from spectralzoo.reports.sinograms import Cut, save_cuts
from spectralzoo.workflows.rawdata import SIMULATED
from spectralzoo.workflows.rawdata.simulate import blocks

_PREVIEW_CROP = FollowingCrop(views=90, rows=1, channels=80, averaged=1)

logger = logging.getLogger(__name__)


def locate(case: Case[tuple[StoredRawData, Lesion]], folder: Path) -> dict[str, Any]:
    """Write the lesion's views at full resolution, and its shadow on the same grid."""
    rawdata, lesion = case.open()
    geometry = rawdata.geometry
    views, elements = lesion.views(geometry), 0
    grid = (geometry.detector, views)
    with (
        write_views(folder / "lesion_rawdata.nii.gz", *grid, np.float32, "line integrals") as data,
        write_views(folder / "lesion_mask.nii.gz", *grid, np.uint8, "lesion mask") as mask,
    ):
        for block in blocks(views, case.name):
            data(rawdata.read(block))
            mask(shadow := lesion.shadow(geometry[block]))
            elements += int(np.count_nonzero(shadow))

    notes = list(rawdata.notes)
    if views.start == 0 or views.stop == len(geometry):
        notes.append("The raw data begins or ends while the lesion may still be in view.")
    for note in notes:
        logger.warning("%s: %s", case.name, note)
    caveats = [SIMULATED] if rawdata.is_simulated else []
    save_cuts(folder / "preview.png", list(_cuts(rawdata, lesion, views)), [*caveats, *notes])
    return {
        "first_view": int(views.start),
        "last_view": int(views.stop - 1),
        "views": len(views),
        "views_in_scan": len(geometry),
        "mask_elements": elements,
        "lesion.centre_mm": lesion.centre.round(2).tolist(),
        "lesion.volume_ml": round(lesion.volume_ml, 4),
        "caveats": caveats,
        "notes": notes,
    }


def _cuts(rawdata: StoredRawData, lesion: Lesion, views: range) -> Iterator[Cut]:
    shadow, middle = Shadow(lesion, rawdata.geometry), np.array([views[len(views) // 2]])
    values, mask = rawdata.read(middle)[0], shadow.read(middle)[0]
    yield Cut(f"View {middle[0]}", values, "row", (0, len(values) - 1), mask)
    try:
        values, mask = (_PREVIEW_CROP.cut(source, lesion)[:, 0] for source in (rawdata, shadow))
    except ValueError:  # Less than half a turn sees the lesion.
        return
    values -= values.mean(axis=1, keepdims=True)
    title = "Following the lesion, less each view's mean"
    yield Cut(title, values, "direction, degrees", (0, 180), mask)
