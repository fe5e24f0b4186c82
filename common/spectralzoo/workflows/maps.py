"""The job of the bundles that turn a scan into maps on its own grid."""

import logging
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from spectralzoo.io.discovery import Case
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.maps import MapSpec, check_format, open_writer
from spectralzoo.io.scan import Scan
from spectralzoo.reports.preview import Panel, Preview
from spectralzoo.workflows.slabs import Slab, SlabDataset, predict

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MapSet:
    """What a network's output channels are.

    Attributes:
        specs: Each channel's name, unit and meaning.
        panels: How the preview draws each input image, and then each channel.
        caveats: What a reader of the maps must know; the preview and the summary repeat it.
    """

    specs: Sequence[MapSpec]
    panels: Sequence[Panel]
    caveats: Sequence[str]


@dataclass(frozen=True)
class MapJob:
    """Writes a case's maps and preview as the evaluator yields them, so memory stays bounded."""

    dataset: SlabDataset
    evaluator: Evaluator
    maps: MapSet
    output_format: str = "nifti"

    def __post_init__(self) -> None:
        check_format(self.output_format)  # Or a misspelling would fail each case of a cohort.

    def __call__(self, case: Case, folder: Path) -> dict[str, Any]:
        scan = case.open()
        to_head_mm = math.copysign(scan.slice_mm, scan.index_to_lps[2, 0])
        preview = Preview(self.maps.panels, scan.shape, (to_head_mm, *scan.pixel_mm))
        with (
            open_writer(self.output_format, scan, folder, self.maps.specs) as writer,
            tqdm(desc=case.name, total=scan.shape[0], unit="slice", file=sys.stdout) as progress,
        ):

            def write(indices: Sequence[int], images: Voxels, maps: Voxels) -> None:
                writer.write(maps.swapaxes(0, 1))
                for index, image, slice_maps in zip(indices, images, maps, strict=True):
                    preview.add(index, [*image, *slice_maps])
                progress.update(len(maps))

            summary = self.make(scan, write)

        for note in summary["notes"]:
            logger.warning("%s: %s", case.name, note)
        preview.save(folder / "preview.png", self.maps.caveats)
        return summary

    def make(
        self, scan: Scan, on_maps: Callable[[Sequence[int], Voxels, Voxels], None]
    ) -> dict[str, Any]:
        """Hand each slab's ``indices``, ``image`` and ``pred`` to `on_maps`; return the summary."""
        facts: dict[str, Any] = {}
        totals: Counter[str] = Counter()
        notes: dict[str, None] = {}

        def take(slab: Slab) -> None:
            images, maps = slab["image"].numpy(force=True), slab["pred"].numpy(force=True)
            on_maps(slab["indices"], images, maps)
            facts.update(slab["facts"])
            totals.update(slab["totals"])
            notes.update(dict.fromkeys(slab["notes"]))

        predict(self.evaluator, self.dataset.slabs(scan), take)
        return {
            **facts,
            **{key: round(total, 4) for key, total in totals.items()},
            "maps": [{"name": spec.name, "unit": spec.unit} for spec in self.maps.specs],
            "caveats": list(self.maps.caveats),
            "notes": list(notes),
        }
