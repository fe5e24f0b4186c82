"""The job that turns a core into mineral maps and porosity, a slice at a time."""

import logging
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.engines import Evaluator
from numpy.typing import NDArray
from torch.utils.data import IterableDataset
from tqdm import tqdm

from spectralzoo.io.cases import Case, Inventory
from spectralzoo.io.cores import Core, find_cores
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.stack_output import stack_writer
from spectralzoo.io.stacks import VoxelSize
from spectralzoo.io.tables import write_table
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.reports.preview import Panel, Preview
from spectralzoo.workflows.rock.method import Inspection, Method
from spectralzoo.workflows.slabs import Slab, predict

PROFILE = "slices.csv"

_OUTSIDE_GREY = 0.25

logger = logging.getLogger(__name__)


class CoreDataset(IterableDataset):
    """The cores at a path, as slabs of one slice: ``image``, its ``index`` and ``has_air``.

    Args:
        path: A core's folder, a tree of them, or a table of them.
        exclude: A folder not to search.
    """

    def __init__(
        self,
        path: str | Path,
        transform: Callable[[Slab], Slab] | None = None,
        exclude: str | Path | None = None,
    ) -> None:
        self.path, self.transform, self.exclude = path, transform, exclude

    @cached_property
    def inventory(self) -> Inventory:
        return find_cores(Path(self.path), None if self.exclude is None else Path(self.exclude))

    def __iter__(self) -> Iterator[Slab]:
        for case in self.inventory.cases:
            yield from self.slabs(case.open())

    def slabs(self, core: Core, has_air: bool = True) -> Generator[Slab]:
        for index, image in enumerate(core.slices(range(core.shape[0]))):
            slab = {"image": torch.from_numpy(image)[None], "index": index, "has_air": has_air}
            yield slab if self.transform is None else self.transform(slab)


@dataclass(frozen=True)
class CoreJob:
    """Writes a core's maps as the evaluator yields them, so memory does not grow with its length.

    Attributes:
        sample: ``outline``, ``all`` of each slice, or ``auto``: the outline if air lies around it.
        voxel_um: The voxel's edge in micrometres, which outranks the files' own.
    """

    dataset: CoreDataset
    evaluator: Evaluator
    method: Method
    sample: str = "auto"
    voxel_um: float | None = None

    def __call__(self, case: Case[Core], folder: Path) -> dict[str, Any]:
        core, basis = case.open(), self.method.maps
        inspection = self.inspect(core)
        voxel_size = self._voxel_size(core)
        slice_step, *pixel_steps = voxel_size.steps if voxel_size else (1, 1, 1)
        preview = Preview(_panels(core, basis), core.shape, (-slice_step, *pixel_steps))
        paths = [folder / f"{name}.tif" for name in basis.materials]

        with (
            stack_writer(paths, core.shape, voxel_size) as append,
            tqdm(desc=case.name, total=core.shape[0], unit="slice", file=sys.stdout) as progress,
        ):

            def write(index: int, image: Voxels, maps: Voxels, inside: NDArray[np.bool_]) -> None:
                append(maps)
                preview.add(index, [image[0], np.where(inside, maps[0], _OUTSIDE_GREY), *maps[1:]])
                progress.update()

            summary, voxels = self.make(core, inspection, write)

        write_table(
            folder / PROFILE,
            ({"slice": index, **_shares(row, basis)} for index, row in enumerate(voxels)),
        )
        shares = _shares(voxels.sum(axis=0), basis)
        caption = _caption(shares, inspection.has_air, self.method.name)
        preview.save(folder / "preview.png", caption)
        logger.info("%s: %s", case.name, caption[0])
        for note in inspection.notes:
            logger.warning("%s: %s", case.name, note)
        return summary

    def inspect(self, core: Core) -> Inspection:
        """Refuse a core that does not fit, and settle whether its sample is outlined."""
        inspection = self.method.inspect(core)
        has_air = inspection.has_air if self.sample == "auto" else self.sample == "outline"
        return replace(inspection, has_air=has_air and self.method.maps.has_void)

    def make(
        self,
        core: Core,
        inspection: Inspection,
        on_maps: Callable[[int, Voxels, Voxels, NDArray[np.bool_]], None],
    ) -> tuple[dict[str, Any], NDArray[np.float64]]:
        """Hand each slice's index, bins, maps and sample to `on_maps`.

        Returns:
            The summary, and for each slice the sample's voxels and then each material's.
        """
        basis, has_air, voxel_size = self.method.maps, inspection.has_air, self._voxel_size(core)
        voxels = np.zeros((core.shape[0], 1 + len(basis.materials)))

        def take(slab: Slab) -> None:
            image, maps = (slab[key][0].numpy(force=True) for key in ("image", "pred"))
            inside = slab["sample"][0].numpy(force=True) if "sample" in slab else np.True_
            inside = np.broadcast_to(inside, maps.shape[1:])
            voxels[slab["index"]] = [inside.sum(), *(maps * inside).sum((1, 2), np.float64)]
            on_maps(slab["index"], image, maps, inside)

        predict(self.evaluator, self.dataset.slabs(core, has_air), take)
        if not voxels[:, 0].any():
            raise InputError(f"{core.source}: shows no solid; check the stacks and --basis.")
        summary = {
            **_shares(voxels.sum(axis=0), basis),
            "sample": "convex outline" if has_air else "whole slice",
            "spectral_source": "measured",
            "bins": core.names,
            "shape": list(core.shape),
            **self.method.facts,
            "notes": inspection.notes,
        }
        if voxel_size is not None:
            summary |= {"voxel_size": list(voxel_size.steps), "voxel_unit": voxel_size.unit}
        if basis.has_void:
            summary["porosity_per_slice"] = [_shares(row, basis).get("porosity") for row in voxels]
        return summary, voxels

    def _voxel_size(self, core: Core) -> VoxelSize | None:
        if self.voxel_um is not None:
            return VoxelSize((self.voxel_um, self.voxel_um, self.voxel_um), "um")
        return next((stack.voxel_size for stack in core.bins if stack.voxel_size), None)


def _shares(voxels: NDArray[np.float64], basis: BinBasis) -> dict[str, Any]:
    """Porosity and each material's share of the sample, from a row of voxel counts."""
    sample, *materials = voxels.tolist()
    entries: dict[str, Any] = {"sample_voxels": int(sample)}
    if sample:
        if basis.has_void:
            entries["porosity"] = round(materials[0] / sample, 6)
        for name, count in zip(basis.materials, materials, strict=True):
            entries[f"shares.{name}"] = round(count / sample, 6)
    return entries


def _panels(core: Core, basis: BinBasis) -> list[Panel]:
    # Up to the second mineral, or a dense one would leave the rest of the rock black.
    low, high = basis.values[:3, 0].min(), basis.values[:3, 0].max()
    window = [float(f"{value:.3g}") for value in (low, high + 0.25 * (high - low))]
    return [Panel(core.names[0][-30:], window), *(Panel(name, (0, 1)) for name in basis.materials)]


def _caption(shares: dict[str, Any], has_air: bool, method: str) -> list[str]:
    parts = (f"{k.partition('.')[2]} {v:.1%}" for k, v in shares.items() if "." in k)
    sample = "each slice's convex outline, grey outside" if has_air else "each whole slice"
    return [f"Of the sample: {', '.join(parts)}.", f"The sample is {sample}. Method: {method}."]
