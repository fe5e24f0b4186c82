"""Measure a bundle's maps in regions of interest, with the components of its inference."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from monai.engines import Evaluator

from spectralzoo.analysis.fraction_scores import volume_fraction_accuracy
from spectralzoo.analysis.regions import Disc, locate_disc
from spectralzoo.io.discovery import Case
from spectralzoo.io.errors import InputError
from spectralzoo.io.rois import Roi, read_rois
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import write_table
from spectralzoo.reports.summary import FORMAT_VERSION, nest, write_json
from spectralzoo.workflows.maps import MapSet
from spectralzoo.workflows.slabs import Slab, SlabDataset, predict
from spectralzoo.workflows.store import OutputStore

TABLE = "regions.csv"
METRICS = "metrics.json"

logger = logging.getLogger(__name__)


def evaluate_regions(
    dataset: SlabDataset,
    evaluator: Evaluator,
    maps: MapSet,
    rois: str | Path,
    output_dir: str | Path,
) -> dict[str, Any]:
    """Write ``regions.csv`` and ``metrics.json``, and return the latter's entries.

    ``regions.csv`` has the table's own columns, then each image's and map's mean, then their SDs.
    ``metrics.json`` has the number of ``regions``, the mean of those columns for each value of an
    optional ``tissue`` column, and under ``cases`` each scan's voltage and basis. Where the
    table gives true fractions, in columns named after the materials, it also has ``vfa``.

    Args:
        dataset, evaluator, maps: The entries of these names in the bundle's ``inference.json``.
        rois: A table of discs. A row with a ``scan`` applies to the case with that name, id, or
            end of a path; rows for scans that are not in the input are left out.
        output_dir: Where the two files go.
    """
    store = OutputStore(Path(output_dir))
    store.check_replaceable(TABLE, METRICS)
    table = read_rois(Path(rois))
    images = ["hu"] if len(maps.panels) == len(maps.specs) + 1 else ["hu_low", "hu_high"]
    names = [*images, *(spec.name for spec in maps.specs)]
    names += [f"{name}_sd" for name in names]

    means: dict[int, list[float]] = {}
    cases = []
    for case, own in _rois_by_case(table, dataset.inventory.cases, rois).items():
        case_means, facts = _measure(dataset, evaluator, case, own)
        means |= case_means
        cases.append({"case": case.name, **nest(facts)})
    measured = [
        (roi, dict(zip(names, means[roi.columns.line], strict=True)))
        for roi in table
        if roi.columns.line in means
    ]

    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION, "regions": len(measured)}
    fractions = [spec.name for spec in maps.specs if spec.unit == "fraction"]
    known = [
        (values[name], roi.columns.number(name))
        for roi, values in measured
        for name in fractions
        if roi.columns.get(name) and roi.columns.number(name) > 0
    ]
    metrics |= {"vfa": volume_fraction_accuracy(known)} if known else {}
    entries = {**metrics, **_tissue_means(measured), "cases": cases, "caveats": list(maps.caveats)}
    with store.publish(TABLE) as path:
        write_table(path, [_as_written(roi, taken=names) | values for roi, values in measured])
    with store.publish(METRICS) as path:
        write_json(path, entries)
    logger.info("Wrote %d of the table's %d regions to %s", len(means), len(table), store.root)
    return entries


def _rois_by_case(
    rois: Sequence[Roi], cases: Sequence[Case], table: str | Path
) -> dict[Case, list[Roi]]:
    by_case = defaultdict(list)
    for roi in rois:
        scan = roi.columns.get("scan", "")
        matches = [case for case in cases if not scan or _is_called(case, scan)]
        if len(matches) > 1:
            examples = ", ".join(case.name for case in matches[:3])
            raise InputError(
                f"{table}, row {roi.columns.line}: fits {len(matches)} scans; "
                f"name one in a scan column, such as {examples}."
            )
        for case in matches:
            by_case[case].append(roi)
    if not by_case:
        raise InputError(f"{table}: no row is for this input; write {cases[0].name} as its scan.")
    return by_case


def _is_called(case: Case, name: str) -> bool:
    path = case.source.as_posix()
    without_ending = path.removesuffix(".gz").removesuffix(Path(path.removesuffix(".gz")).suffix)
    paths = (path,) if case.source.is_dir() else (path, without_ending)
    return name in (case.name, case.id) or any(f"/{p}".endswith(f"/{name}") for p in paths)


def _measure(
    dataset: SlabDataset, evaluator: Evaluator, case: Case, rois: Sequence[Roi]
) -> tuple[dict[int, list[float]], dict[str, Any]]:
    """Each region's means and SDs by its row number, and the facts about the scan."""
    scan = case.open()
    discs_on_slice = defaultdict(list)
    for roi in rois:
        disc = locate_roi(roi, scan)
        discs_on_slice[disc.slice_index].append((roi.columns.line, disc))
    means: dict[int, list[float]] = {}
    facts: dict[str, Any] = {}

    def take(slab: Slab) -> None:
        images, maps = slab["image"].numpy(force=True), slab["pred"].numpy(force=True)
        for index, image, slice_maps in zip(slab["indices"], images, maps, strict=True):
            for line, disc in discs_on_slice[index]:
                pixels = np.vstack([x[:, disc.rows, disc.columns] for x in (image, slice_maps)])
                values = (*pixels.mean(axis=1, dtype=np.float64), *pixels.std(axis=1))
                means[line] = [round(float(value), 6) for value in values]
        facts.update(slab["facts"], notes=slab["notes"])

    predict(evaluator, dataset.slabs(scan, only=discs_on_slice), take)
    for note in facts["notes"]:
        logger.warning("%s: %s", case.name, note)
    return means, facts


def locate_roi(roi: Roi, scan: Scan) -> Disc:
    """A region's pixels in a scan."""
    try:
        return locate_disc(roi.centre_mm, roi.radius_mm, scan.index_to_lps, scan.shape)
    except ValueError as error:
        raise InputError(
            f"{roi.columns.table.path}, row {roi.columns.line}: {error} {scan.source}; "
            "give DICOM patient coordinates, in which x and y have the opposite sign to RAS."
        ) from error


def _as_written(roi: Roi, taken: Sequence[str]) -> dict[str, Any]:
    """The row's own cells. A column with a name of ours may hold the user's reference values."""
    table = roi.columns.table
    cells = {}
    for column, heading in zip(table.columns, table.headings, strict=True):
        if column in taken:
            while heading.casefold() in (*taken, *table.columns):
                heading += "_given"
        cells[heading] = roi.columns[column]
    return cells


def _tissue_means(measured: Sequence[tuple[Roi, Mapping[str, float]]]) -> dict[str, float]:
    samples = defaultdict(list)
    for roi, values in measured:
        if tissue := roi.columns.get("tissue", "").replace(".", "_"):  # A dot would nest.
            for name, value in values.items():
                samples[f"tissues.{tissue}.{name}"].append(value)
    return {key: round(fmean(values), 6) for key, values in samples.items()}
