"""Folders of routine CT for the simulator: scans beside a ``manifest.csv`` that lists them."""

import glob
from dataclasses import dataclass
from pathlib import Path

from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import read_table

MANIFEST = "manifest.csv"


@dataclass(frozen=True)
class AnatomyScan:
    """One row of a manifest. ``enhanced`` is False only where ``contrast`` says ``none``."""

    path: Path
    patient: str
    enhanced: bool


def list_anatomy(folders: Path) -> list[AnatomyScan]:
    """The scans of a folder, or of every folder that fits a pattern such as ``ct_train*``."""
    found = [folders] if folders.exists() else sorted(map(Path, glob.glob(str(folders))))  # noqa: PTH207
    scans = []
    for folder in found or [folders]:
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder}: has no {MANIFEST}; --anatomy takes a folder of scans with one that "
                "lists their file, patient and contrast."
            )
        for row in read_table(folder / MANIFEST, required=("file", "patient", "contrast")).rows:
            for column in ("patient", "contrast"):
                if not row[column]:
                    raise row.error(column, "is empty; fill it in")
            enhanced = row["contrast"].casefold() not in ("none", "no", "unenhanced")
            scans.append(AnatomyScan(row.path("file"), row["patient"], enhanced))
    return scans
