"""Turn a row of the table into the views that a classifier may be given."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectralzoo import __version__
from spectralzoo.analysis.lungs import lung_mask
from spectralzoo.io.case_table import CaseTable
from spectralzoo.io.cases import Case, digest, fingerprint
from spectralzoo.io.discovery import find_cases, stated_kvp
from spectralzoo.io.errors import InputError
from spectralzoo.io.files import file_sha256
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.lesions import POSITION, is_crop, lesion_position, locates_lesion
from spectralzoo.io.masks import read_mask
from spectralzoo.io.scan import Scan
from spectralzoo.io.tables import Row
from spectralzoo.physics.energies import Energy
from spectralzoo.transforms.views import lesion_view, whole_view
from spectralzoo.workflows.decomposer import MaterialMapper, patient_basis

#: (slices, rows, columns) of a view, unless ``--size`` gives them.
SIZES = {"lesion": (3, 32, 32), "whole": (24, 64, 64), "lungs": (24, 64, 64)}

#: Of a lesion's box, which is then 20 mm wide.
VOXEL_MM = (1.0, 0.625, 0.625)

_SAMPLED_SCANS, _SAMPLED_MASKS = 5, 50
_BOX_PER_LESION = 1.5
_HELD_VOXELS = 128 << 20


def region_of(region: str, cases: CaseTable) -> str:
    """Settle ``auto``: the lesion if the table locates any, and otherwise the whole scan."""
    if region != "auto":
        return region
    return "lesion" if any(map(locates_lesion, cases.rows)) else "whole"


def size_of(size: Sequence[int] | None, region: str, cases: CaseTable) -> Sequence[int] | None:
    """Settle a missing `size`, so that a table of small images is not enlarged for nothing."""
    if size is not None or (region := region_of(region, cases)) not in ("whole", "lungs"):
        return size
    shapes = []
    for row in cases.rows[:: max(1, len(cases) // _SAMPLED_SCANS)]:
        with suppress(InputError):  # Reported later, with the other rows that cannot be read.
            shapes.append(
                find_cases(row.path("image"), series=row.stated("series")).cases[0].open().shape
            )
    usual = np.median(shapes or [SIZES[region]], axis=0)
    return np.clip(usual, (1, 16, 16), SIZES[region]).astype(int).tolist()


def voxel_of(
    voxel_mm: Sequence[float] | None, size: Sequence[int] | None, region: str, cases: CaseTable
) -> Sequence[float]:
    """Settle a missing `voxel_mm`, so that the box holds the table's usual lesion with a margin.

    All cases get the same box: one that fitted each lesion would hide its size.
    """
    if voxel_mm is not None or region_of(region, cases) != "lesion":
        return VOXEL_MM if voxel_mm is None else voxel_mm
    masked, volumes_ml = [row for row in cases.rows if row.stated("mask")], []
    for row in masked[:: max(1, len(masked) // _SAMPLED_MASKS)]:
        with suppress(InputError):  # Reported later, with the other rows that cannot be read.
            volumes_ml.append(read_mask(row.path("mask")).volume_ml)
    diameter_mm = 10 * np.cbrt(6 / np.pi * np.median(volumes_ml or [0]))
    box_mm = min(_size(size, "lesion")[1:]) * VOXEL_MM[1]
    scale = max(1, math.ceil(2 * _BOX_PER_LESION * diameter_mm / box_mm) / 2)
    return [scale * mm for mm in VOXEL_MM]


class ViewReader:
    """Gives ``hu`` and ``inside``, and where they are asked for, ``fractions`` and ``lung``.

    Each has the shape (channels, slices, rows, columns).

    Args:
        region: ``lesion`` for a box of `size` voxels of `voxel_mm`; ``whole`` for the central
            `share` of the scan's width, resized to `size`; ``lungs`` for that with a mask.
        images: Material maps are made if this is ``mdi`` or ``both``.
        decomposition: ``mmdx_decomposition``'s weights.
    """

    def __init__(
        self,
        region: str,
        size: Sequence[int] | None,
        voxel_mm: Sequence[float] | None,
        share: float,
        images: str,
        basis: str | Path,
        decomposition: str | Path,
        device: str | torch.device = "cpu",
    ) -> None:
        if region not in SIZES:
            raise InputError(f"--region is auto, lesion, whole or lungs, not '{region}'.")
        self.region, self.share, self.lungs = region, share, region == "lungs"
        self.size = _size(size, region)
        voxel_mm = VOXEL_MM if voxel_mm is None else voxel_mm
        self.voxel_mm = _triple("voxel_mm", voxel_mm, (int, float), "1,0.625,0.625")
        self.has_maps = images in ("mdi", "both")
        self.basis, self.decomposition, self.device = basis, Path(decomposition), device
        self._found: tuple[object, Case] | None = None
        self._opened: tuple[Case, Scan, Voxels | None] | None = None

    @property
    def description(self) -> str:
        slices, rows, columns = self.size
        grid = f"{slices} slices of {rows} x {columns} pixels"
        if self.region != "lesion":
            part = "scan" if self.share == 1 else f"central {self.share:.0%} of the scan's width"
            lungs = ", and a copy that is blank outside the lungs" * self.lungs
            return f"The network saw the whole {part}, resized to {grid}{lungs}."
        thick, high, wide = np.multiply(self.size, self.voxel_mm)
        return (
            f"The network saw only a box of {high:g} x {wide:g} mm, {thick:g} mm thick, about each "
            f"lesion's centre, as {grid}. Of a larger lesion it saw the core; --voxel_mm and "
            "--size set the box for a training."
        )

    def key(self, row: Row) -> str:
        case = self._case(row)
        mask = row.stated("mask") and (str(row.path("mask")), fingerprint([row.path("mask")]))
        cells = [row.stated(column) for column in (*POSITION, "kvp")]
        return digest(self._settings, case.identity, case.fingerprint, mask, cells)

    def __call__(self, row: Row) -> dict[str, Any]:
        scan, slices = self._open(self._case(row))
        notes, is_cut = list(scan.notes), is_crop(scan)
        energy = _energy(row, scan) if self.has_maps else None
        channels = partial(self._channels, scan, energy)
        if self.region != "lesion":
            view = whole_view(scan, slices, channels, self.size, self.share)
            inside = torch.ones_like(view[:1], dtype=torch.bool)
            if is_cut:
                notes.append(
                    "A crop is resized as a whole, which shows a network how large it was; "
                    "--region lesion reads a box of fixed size."
                )
        else:
            centre = lesion_position(row)
            if centre is None and not is_cut:
                raise row.error("image", f"is no crop, so add a mask or {', '.join(POSITION)}")
            if centre is None:
                centre = (scan.index_to_lps @ [*(np.array(scan.shape) - 1) / 2, 1])[:3]
                notes.append("No position is given, so the lesion is taken to be at the centre.")
            view, inside = lesion_view(scan, slices, channels, centre, self.size, self.voxel_mm)
            if inside.float().mean() < 0.9:
                notes.append(
                    "Over a tenth of the field of view lies beyond the image, so a network can "
                    "tell the image's size."
                )
        example = {"hu": view[:1].clone(), "inside": inside, "notes": notes}
        if self.lungs:
            example["lung"] = view[1:2].half()
        if self.has_maps:
            example["fractions"] = view[1 + self.lungs :].half()
            notes += self._notes_on_maps(is_cut, energy)
        return example

    @cached_property
    def _mapper(self) -> MaterialMapper:
        return MaterialMapper(self.decomposition, self.basis, self.device)

    @cached_property
    def _settings(self) -> str:
        maps = None
        if self.has_maps:
            basis = patient_basis(self.basis)
            maps = file_sha256(self.decomposition), basis.materials, basis.pair_hu.tolist()
        return digest(__version__, self.region, self.size, self.voxel_mm, self.share, maps)

    def _channels(self, scan: Scan, energy: Energy | None, hu: Tensor) -> Tensor:
        parts = [hu]
        if self.lungs:
            parts.append(torch.from_numpy(lung_mask(hu[0, 0].numpy(), scan.pixel_mm))[None, None])
        if self.has_maps:
            parts.append(self._mapper(hu, scan.pixel_mm, energy))
        return torch.cat(parts, dim=1)

    def _notes_on_maps(self, is_cut: bool, energy: Energy | None) -> list[str]:
        notes = {
            "Only a crop exists, so its maps were made without the anatomy around it.": is_cut,
            "No tube voltage is stated, so 120 kVp is assumed; a kvp column sets it.": not energy,
            f"No network is trained for the basis {self._mapper.basis.name}, so its maps come "
            "from direct inversion.": self._mapper.method != "mmdx",
        }
        return [note for note, applies in notes.items() if applies]

    def _case(self, row: Row) -> Case:
        """The row's one scan. The last is remembered, since a scan's lesions follow each other."""
        wanted = row.path("image"), row.stated("series")
        if self._found is None or self._found[0] != wanted:
            cases = find_cases(wanted[0], series=wanted[1]).cases
            if len(cases) > 1:
                raise InputError(
                    f"{wanted[0]}: holds {len(cases)} scans where one evenly spaced volume is "
                    f"needed; name its own folder, or add a series column. "
                    f"{' '.join(cases[0].open().notes)}".strip()
                )
            self._found = wanted, cases[0]
        return self._found[1]

    def _open(self, case: Case) -> tuple[Scan, Iterable[Voxels]]:
        """A scan and its slices: streamed at first, and held once it has a second lesion."""
        if self._opened is None or self._opened[0] is not case:
            self._opened = case, case.open(), None
        elif self._opened[2] is None and np.prod(self._opened[1].shape) <= _HELD_VOXELS:
            self._opened = case, self._opened[1], self._opened[1].read()
        _, scan, held = self._opened
        return scan, (slab[0] for slab in scan.slabs(1)) if held is None else held


def _energy(row: Row, scan: Scan) -> Energy | None:
    """The table's voltage, unless the header says more: a single energy, or a filter with it."""
    kvp, own = stated_kvp(row), scan.energy
    if kvp is None or (own and (own.monoenergetic or own.value == kvp)):
        return own
    return Energy(kvp)


def _size(size: Sequence[int] | None, region: str) -> tuple[int, ...]:
    return _triple("size", SIZES[region] if size is None else size, (int,), "3,32,32")


def _triple(name: str, value: Any, kinds: tuple[type, ...], example: str) -> tuple[Any, ...]:
    is_triple = isinstance(value, list | tuple) and len(value) == 3
    if not (is_triple and all(type(item) in kinds and item > 0 for item in value)):
        raise InputError(
            f"--{name} takes slices, rows and columns, such as {example}; not {value}."
        )
    return tuple(value)
