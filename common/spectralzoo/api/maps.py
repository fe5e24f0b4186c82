"""The bundles that make maps, with the maps kept in memory instead of written."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from monai.utils import convert_to_numpy
from numpy.typing import NDArray

from spectralzoo.api.config import Config, input_errors
from spectralzoo.api.images import Image, Spacing, as_scan, like
from spectralzoo.io.cores import Core, open_core
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.pair import Pair
from spectralzoo.io.stacks import stack_of_array
from spectralzoo.reports.summary import provenance
from spectralzoo.workflows.maps import MapJob
from spectralzoo.workflows.rock.inference import CoreJob

#: The map that holds, for each voxel, the index of the material with the largest fraction.
DOMINANT = "dominant"


class Maps(dict[str, Any]):
    """Maps by name. `summary` holds the entries of ``summary.json``, under dotted keys."""

    def __init__(self, maps: Iterable[tuple[str, Any]], summary: dict[str, Any]) -> None:
        super().__init__(maps)
        self.summary = summary


class ScanModel:
    """Makes maps of a patient's scan. Use one model in one thread at a time.

    Attributes:
        outputs: The maps' names.
        materials: Those that are volume fractions.
        metadata: The bundle's ``metadata.json``.
    """

    def __init__(self, config: Config) -> None:
        self._config, self.metadata = config, config.parser["_meta_"]
        self._job: MapJob = config.part("runner#job")
        self._provenance = provenance(self.metadata, config.part("runner#weights"))
        self.outputs = [spec.name for spec in self._job.maps.specs]
        self.materials = [spec.name for spec in self._job.maps.specs if spec.unit == "fraction"]

    def __call__(
        self,
        image: Image,
        high: Image | None = None,
        *,
        spacing_mm: Spacing = None,
        only: Sequence[str] | None = None,
    ) -> Maps:
        """Float32 maps on the grid of `image`: arrays for an array, and otherwise `MetaTensor`s.

        Args:
            image: CT in HU: a path, a `MetaTensor` (1, x, y, z), or an array (slices, rows,
                columns) whose rows run from anterior to posterior and columns from right to left.
            high: The high energy of a pair whose low one is `image`.
            spacing_mm: An array's steps between slices, rows and columns.
            only: The maps to keep, which saves memory. `DOMINANT`, in uint8, may be among them.
        """
        job = self._job if high is None else self._pair_job
        scan = as_scan(image, "image", spacing_mm, job.dataset.series)
        if high is not None:
            scan = Pair(scan, as_scan(high, "high", spacing_mm))
        stored = {
            name: np.empty(scan.stored.shape, np.uint8 if name == DOMINANT else np.float32)
            for name in self._chosen(only)
        }

        def keep(indices: Sequence[int], _: Voxels, maps: Voxels) -> None:
            for name, volume in stored.items():
                scan.axial_frame.from_stored(volume)[indices] = self._pick(name, maps)

        with input_errors():
            summary = job.make(scan, keep)
        found = ((name, like(image, volume, scan.stored)) for name, volume in stored.items())
        return Maps(found, self._provenance | summary)

    @cached_property
    def _pair_job(self) -> MapJob:
        if "input_high" not in self._config.parser:
            raise InputError(f"{self.metadata['name']} takes one image, not a pair.")
        job: MapJob = Config(self._config.root, self._config.flags, paired=True).part("runner#job")
        return job

    def _chosen(self, only: Sequence[str] | None) -> Sequence[str]:
        known = self.outputs + [DOMINANT] * bool(self.materials)
        names = [only] if isinstance(only, str) else only or self.outputs
        for name in names:
            if name not in known:
                raise InputError(f"There is no map {name}; choose from {', '.join(known)}.")
        return names

    def _pick(self, name: str, maps: Voxels) -> NDArray[Any]:
        if name == DOMINANT:
            return maps[:, [*map(self.outputs.index, self.materials)]].argmax(axis=1)
        return maps[:, self.outputs.index(name)]


class CoreModel:
    """Makes mineral maps of a rock's energy bins. It has the attributes of `ScanModel`."""

    def __init__(self, config: Config) -> None:
        self.metadata = config.parser["_meta_"]
        self._job: CoreJob = config.part("runner#job")
        self._provenance = provenance(self.metadata, config.part("runner#weights"))
        self.outputs = self.materials = list(self._job.method.maps.materials)

    def __call__(self, bins: Image) -> Maps:
        """Float32 arrays (slices, rows, columns).

        Args:
            bins: A core's folder, or (bins, slices, rows, columns) with the lowest energy first.
        """
        core = open_core(Path(bins)) if isinstance(bins, str | Path) else _core(bins)
        volumes = np.empty((len(self.outputs), *core.shape), np.float32)

        def keep(index: int, _: Voxels, maps: Voxels, __: Any) -> None:
            volumes[:, index] = maps

        with input_errors():
            summary, _ = self._job.make(core, self._job.inspect(core), keep)
        return Maps(zip(self.outputs, volumes, strict=True), self._provenance | summary)


def _core(bins: Any) -> Core:
    values = np.asarray(convert_to_numpy(bins))
    if values.ndim != 4 or not values.size:
        raise InputError(f"bins: has shape {values.shape}; give (bins, slices, rows, columns).")
    stacks = [stack_of_array(stack, Path(f"bins[{index}]")) for index, stack in enumerate(values)]
    return Core(Path("bins"), stacks)
