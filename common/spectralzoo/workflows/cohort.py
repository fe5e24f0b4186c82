"""Run any bundle's job on one case or many, doing only what is missing."""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from spectralzoo.io.discovery import Case, Inventory
from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import write_table
from spectralzoo.reports.pages import write_page
from spectralzoo.reports.summary import provenance, read_json, write_json
from spectralzoo.workflows import ranks
from spectralzoo.workflows.failures import describe, root_cause
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.tracking.run import recording

Job = Callable[[Case, Path], Mapping[str, Any]]
"""Writes a case's files, ``preview.png`` among them, into a folder, and returns its summary."""

SUMMARY = "summary.json"
TABLE = "cohort.csv"
PAGE = "cohort.html"

logger = logging.getLogger(__name__)


class CohortRunner:
    """Gives each case a folder, runs the job there, and reports on a cohort.

    Args:
        job: The work for one case.
        output_dir: Where the cases' folders go.
        settings: Whatever decides a result, with the bundle's metadata under ``_meta_``.
        weights: The file of weights, if the job uses one. A case is redone when its input, the
            settings or this file's content change.
    """

    def __init__(
        self,
        job: Job,
        output_dir: str | Path,
        settings: Mapping[str, Any],
        weights: str | Path | None = None,
    ) -> None:
        self._job = job
        self._store = OutputStore(Path(output_dir))
        self._provenance = provenance(settings["_meta_"], weights)
        self._settings = json.dumps([self._provenance, settings], sort_keys=True, default=repr)

    def run(self, inventory: Inventory) -> None:
        """Finish every case that can be finished; then raise `InputError` if any could not.

        Under ``torchrun`` the cases are dealt out to the ranks, and the first one reports.
        """
        for reason, count in inventory.skipped.items():
            logger.info("Skipped, %s: %d", reason, count)
        with recording("inference", only_if_asked=True) as run:
            started, rows = time.monotonic(), self._rows(inventory)
            if not ranks.is_first():
                return
            failed = [row for row in rows if row["status"] == "failed"]
            run.note({"weights_sha256": self._provenance.get("weights_sha256")})
            totals = {"cases": len(rows), "failed": len(failed), **_means(rows)}
            run.log({**totals, "seconds": time.monotonic() - started})
            if inventory.is_cohort:
                self._report(rows, failed, inventory.skipped)
            if failed:
                raise InputError(
                    f"{len(failed)} of {len(rows)} cases failed, as {self._store.root / TABLE} "
                    f"lists. The first: {failed[0]['reason']}"
                )

    def _rows(self, inventory: Inventory) -> list[dict[str, Any]]:
        """Do the work, and return each case's row of the cohort's table."""
        cases = inventory.cases
        if not inventory.is_cohort:
            return [self._row(cases[0])] if ranks.is_first() else []
        self._store.check_replaceable(TABLE, PAGE)
        own = {}
        for index in range(ranks.index(), len(cases), ranks.count()):
            logger.info("Case %d of %d", index + 1, len(cases))
            own[index] = self._attempt(cases[index])
        shares = ranks.gathered(own)
        return [shares[index % len(shares)][index] for index in range(len(cases))]

    def _finish(self, case: Case) -> Path:
        recipe = hashlib.sha256(json.dumps([case.fingerprint, self._settings]).encode()).hexdigest()
        with self._store.claim(case.name, case.identity) as folder:
            if folder.is_current(recipe):
                logger.info("Up to date: %s", folder.path)
            else:
                with folder.replace(recipe) as empty:
                    write_json(empty / SUMMARY, {**self._provenance, **self._job(case, empty)})
                logger.info("Wrote %s", folder.path)
        return folder.path

    def _attempt(self, case: Case) -> dict[str, Any]:
        try:
            return self._row(case)
        except Exception as error:  # Even a bug that one scan meets must not cost the others.
            reason = describe(error)
            logger.error("Failed: %s", reason or case.name, exc_info=reason is None)
            reason = reason or f"{case.source}: {root_cause(error)!r}"
            return {**_heading(case), "status": "failed", "reason": reason}

    def _row(self, case: Case) -> dict[str, Any]:
        folder = self._finish(case)
        summary = read_json(folder / SUMMARY)
        figures = {
            key: value
            for key, value in summary.items()
            if key not in self._provenance and not isinstance(value, list)
        }
        notes = " ".join(summary.get("notes", []))
        row = {**_heading(case), "case": folder.name, "status": "ok", "reason": ""}
        return {**row, **figures, "notes": notes}

    def _report(
        self, rows: list[dict[str, Any]], failed: list[dict[str, Any]], skipped: Mapping[str, int]
    ) -> None:
        with self._store.publish(TABLE) as path:
            write_table(path, rows)
        with self._store.publish(PAGE) as path:
            write_page(
                path,
                "cohort.html",
                title=f"{self._provenance['bundle.name']}: {len(rows)} cases",
                finished=[row for row in rows if row["status"] == "ok"],
                failed=failed,
                skipped=skipped,
            )
        logger.info("Wrote %s and %s", self._store.root / TABLE, PAGE)


def _heading(case: Case) -> dict[str, Any]:
    return {"case": case.name, "id": case.id, "source": str(case.source)}


def _means(rows: list[dict[str, Any]]) -> dict[str, float]:
    """The mean over the cases of each measured figure."""
    figures = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, float):
                figures[f"mean.{name}"].append(value)
    return {name: fmean(values) for name, values in figures.items()}
