"""Turn a table's row into a window of raw data, and the CT views that go with it."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from spectralzoo import __version__
from spectralzoo.io.cases import digest, fingerprint
from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.lesions import POSITION, is_crop, lesion_position, masked_lesion
from spectralzoo.io.rawdata import Placement, open_rawdata, rawdata_fingerprint
from spectralzoo.io.tables import Row
from spectralzoo.physics.cone_beam import Volume, box_corners
from spectralzoo.physics.helix import Doubles, Helix
from spectralzoo.physics.lesion_windows import FollowingCrop, RawData, Reduction, Shadow, Window
from spectralzoo.physics.shadows import Lesion
from spectralzoo.simulation.chest import set_into_chest
from spectralzoo.simulation.rawdata import WATER_PER_MM, SimulatedRawData, helix_around
from spectralzoo.workflows.rawdata import SIMULATED
from spectralzoo.workflows.rawdata.simulate import attenuation_volume, check_inside

_STAND_IN_MM = 10
_LINE_INTEGRALS = (0.0, 20.0)  # Up to a metre of water.
# How far along z a window's rays stray from the lesion, beyond the window's own height.
_FOLLOWING_REACH_MM, _REDUCTION_REACH_MM = 6.0, 70.0


def choose_window(name: str, size: Any, step_mm: float) -> Window:
    """The window that ``--window`` names, with `size` (views, rows, channels) or its own."""
    if name not in ("following", "reduction"):
        raise InputError(f"--window is following or reduction, not '{name}'.")
    window = FollowingCrop(step_mm=step_mm) if name == "following" else Reduction()
    if size is None:
        return window
    if not isinstance(size, list | tuple) or [type(n) is int and n > 0 for n in size] != [True] * 3:
        raise InputError(f"--size takes views, rows and channels, such as 24,2,40; not {size}.")
    return replace(window, views=size[0], rows=size[1], channels=size[2])


@dataclass(frozen=True)
class RawDataReader:
    """Gives ``raw`` and the lesion's ``shadow`` on it, each (1, rows, views, channels).

    A row's ``rawdata`` is read; without one, it is simulated from the row's ``image``.

    Attributes:
        with_ct: Whether to add, in HU, a ``cube`` of `ct_size` voxels of `ct_voxel_mm` about the
            lesion, and the ``whole`` scan on as many voxels.
    """

    window: Window
    scanner: Helix
    photons: float
    placement: Placement
    with_ct: bool
    ct_size: int
    ct_voxel_mm: float

    @property
    def description(self) -> str:
        window = self.window
        grid = f"{window.views} views of {window.rows} rows and {window.channels} channels"
        text = f"A network on raw data saw the whole detector, reduced to {grid}."
        if isinstance(window, FollowingCrop):
            text = (
                f"A network on raw data saw only a window {window.channels * window.step_mm:g} mm "
                f"wide and {window.rows * window.step_mm:g} mm high about each lesion's centre, "
                f"as {grid}."
            )
        cube = f" A CT model saw a cube of {self.ct_size * self.ct_voxel_mm:g} mm about the lesion"
        return text + f"{cube}, and ctm2 the whole scan too." * self.with_ct

    def key(self, row: Row) -> str:
        parts: list[object] = [__version__, self, [row.stated(column) for column in POSITION]]
        if row.stated("mask"):
            parts += [row.path("mask"), fingerprint([row.path("mask")])]
        if row.stated("rawdata"):
            parts += [row.path("rawdata"), rawdata_fingerprint(row.path("rawdata"))]
        if self._needs_image(row):
            cases = find_cases(row.path("image"), series=row.stated("series")).cases
            parts += [(case.identity, case.fingerprint) for case in cases]
        return digest(parts)

    def __call__(self, row: Row) -> dict[str, Any]:
        notes: list[str] = []
        lesion = _lesion(row, notes)
        # From the lesion's place, so that a case is simulated alike in any table.
        rng = np.random.default_rng(zlib.crc32(np.rint(lesion.centre).astype("<i4").tobytes()))
        volumes = self._volumes(row, lesion, rng, notes) if self._needs_image(row) else []
        rawdata = self._rawdata(row, lesion, volumes, rng, notes)
        try:
            raw, shadow = (
                torch.from_numpy(self.window.cut(source, lesion).swapaxes(0, 1).copy())[None]
                for source in (rawdata, Shadow(lesion, rawdata.geometry))
            )
        except ValueError as error:
            raise InputError(
                f"{row.table.path}, row {row.line}: {error}; give a scan that covers the lesion."
            ) from error
        if row.stated("rawdata") and not _LINE_INTEGRALS[0] < raw.mean() < _LINE_INTEGRALS[1]:
            raise row.error(
                "rawdata",
                f"averages {raw.mean():.3g} through the lesion; give line integrals, -ln(I / I0), "
                "which are about 0.02 for each mm of water",
            )
        views = self._ct_views(volumes, lesion.centre) if self.with_ct else {}
        return {"raw": raw, "shadow": shadow > 0.5, **views, "notes": notes}

    def _needs_image(self, row: Row) -> bool:
        if (self.with_ct or not row.stated("rawdata")) and not row.stated("image"):
            wanted = (
                "a CT model needs the row's image" if self.with_ct else "has no rawdata or image"
            )
            raise InputError(f"{row.table.path}, row {row.line}: {wanted}; add its path.")
        return self.with_ct or not row.stated("rawdata")

    def _volumes(
        self, row: Row, lesion: Lesion, rng: np.random.Generator, notes: list[str]
    ) -> list[Volume]:
        """The patient as attenuation: the scan itself, or a chest and the crop set into it."""
        scan = open_scan(row.path("image"), series=row.stated("series"))
        check_inside(scan, lesion, f"{row.table.path}, row {row.line}")
        notes += scan.notes
        volume = attenuation_volume(scan)
        if not is_crop(scan):
            return [volume]
        reach_mm = _REDUCTION_REACH_MM
        if isinstance(self.window, FollowingCrop):
            reach_mm = _FOLLOWING_REACH_MM + self.window.rows * self.window.step_mm / 2
        notes.append("Only a crop exists, so it is set into a procedural chest.")
        if self.with_ct:
            reach_mm = max(reach_mm, self.ct_size * self.ct_voxel_mm / 2)
            notes.append("The CT models see where the crop ends along z, which may help them.")
        return list(set_into_chest(volume, lesion.centre, reach_mm, rng))

    def _rawdata(
        self,
        row: Row,
        lesion: Lesion,
        volumes: list[Volume],
        rng: np.random.Generator,
        notes: list[str],
    ) -> RawData:
        if row.stated("rawdata"):
            mask = row.path("mask") if row.stated("mask") else None
            stored = open_rawdata(row.path("rawdata"), lesion, mask, self.placement)
            notes += [SIMULATED] * stored.is_simulated + list(stored.notes)
            return stored
        notes.append(SIMULATED)
        scanner = replace(self.scanner, first_angle=rng.uniform(0, 2 * np.pi))
        geometry = helix_around(volumes[0], scanner).geometry()
        return SimulatedRawData(volumes, geometry, self.photons, int(rng.integers(1 << 31)))

    def _ct_views(self, volumes: list[Volume], centre: Doubles) -> dict[str, Tensor]:
        corners = box_corners(volumes[0].values.shape, volumes[0].index_to_lps)
        boxes = {
            "cube": (centre, np.full(3, self.ct_size * self.ct_voxel_mm)),
            "whole": (corners.mean(axis=0), np.ptp(corners, axis=0)),
        }
        shares = (np.indices([self.ct_size] * 3).T + 0.5) / self.ct_size - 0.5
        views = {}
        for name, (middle, extent_mm) in boxes.items():
            points = middle + shares * extent_mm
            water = sum(_sampled(volume, points) for volume in volumes) / WATER_PER_MM
            views[name] = torch.from_numpy(1000 * water - 1000)[None]
        return views


def _lesion(row: Row, notes: list[str]) -> Lesion:
    if row.stated("mask"):
        return masked_lesion(row)
    centre = lesion_position(row)
    if centre is None:
        raise InputError(
            f"{row.table.path}, row {row.line}: locates no lesion; "
            f"add a mask, or {', '.join(POSITION)}."
        )
    notes.append(f"With no mask, a ball of {_STAND_IN_MM} mm stands for the lesion's extent.")
    offsets, affine = np.indices([_STAND_IN_MM] * 3) - (_STAND_IN_MM - 1) / 2, np.eye(4)
    affine[:3, 3] = centre + offsets.min()
    return Lesion(np.linalg.norm(offsets, axis=0) <= _STAND_IN_MM / 2, affine)


def _sampled(volume: Volume, points: Doubles) -> Any:
    to_index = np.linalg.inv(volume.index_to_lps)
    indices = np.moveaxis(points @ to_index[:3, :3].T + to_index[:3, 3], -1, 0)
    return ndimage.map_coordinates(volume.values, indices, order=1, mode="grid-constant")
