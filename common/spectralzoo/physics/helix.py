"""The geometry of a helical cone-beam scan on an equiangular (cylindrical) detector.

The scanner's frame is that of DICOM-CT-PD. Its z axis is the axis of rotation, and at angle `a` the
detector's focal centre lies at (-r sin a, r cos a, z). Channels count the way the angle grows, and
rows count towards lower z. Lengths are in mm and angles in radians. Arrays of raw data are
(view, row, channel) in memory, which is (channel, row, view) in a NIfTI file.
"""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Indices = NDArray[np.intp]

#: Which way the source travels along z. Moving in, the table carries a patient in head first.
TABLE_DIRECTIONS = {"in": -1, "out": 1}

_LARGEST = 10_000_000  # Far beyond any scanner's lengths and counts.


@dataclass(frozen=True, kw_only=True)
class Detector:
    """An arc about the focal centre.

    Attributes:
        distance_mm: The arc's radius.
        channel_mm: An element's width along the arc.
        row_mm: An element's height.
        central_channel: Where the ray through the axis lands, counted from 0.
        central_row: Where the focal centre's own plane lands, counted from 0.
    """

    channels: int
    rows: int
    distance_mm: float
    channel_mm: float
    row_mm: float
    central_channel: float
    central_row: float

    @property
    def fan_angles(self) -> Doubles:
        """Each channel's angle from the ray through the axis, (channels,)."""
        offsets = np.arange(self.channels) - self.central_channel
        return offsets * self.channel_mm / self.distance_mm

    @property
    def heights_mm(self) -> Doubles:
        """Each row's z, from the focal centre, (rows,)."""
        return (self.central_row - np.arange(self.rows)) * self.row_mm


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where the source and the detector are in each view.

    Attributes:
        centres: The focal centre's (angle, z, radius), (views, 3).
        shifts: How far a flying focal spot moves the source from there; the detector stays.
        to_scanner: 4 x 4, from DICOM patient coordinates to the scanner's frame.
    """

    detector: Detector
    centres: Doubles
    shifts: Doubles
    to_scanner: Doubles

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, views: slice | Indices) -> Geometry:
        return replace(self, centres=self.centres[views], shifts=self.shifts[views])

    @property
    def sources(self) -> Doubles:
        """The source's (x, y, z), (views, 3)."""
        return _cartesian(self.centres + self.shifts)

    @property
    def field_of_view_mm(self) -> float:
        """The diameter of the cylinder about the axis that the fan covers."""
        half_fan = self.detector.channels * self.detector.channel_mm / self.detector.distance_mm / 2
        return 2 * float(self.centres[:, 2].min()) * math.sin(half_fan)

    def in_scanner(self, points_lps: Doubles) -> Doubles:
        """Patient coordinates (..., 3) in the scanner's frame."""
        return points_lps @ self.to_scanner[:3, :3].T + self.to_scanner[:3, 3]

    def to_index(self, index_to_lps: Doubles) -> Doubles:
        """4 x 4, from the scanner's frame to the indices of a grid in the patient."""
        return np.linalg.inv(self.to_scanner @ index_to_lps).astype(np.float64)

    def elements(self, channels: Indices, rows: Indices) -> tuple[Doubles, Doubles]:
        """The (x, y) of `channels` (views, n), and the z of `rows` (views, m)."""
        centres = _cartesian(self.centres)[:, None]
        angles = self.centres[:, :1] + self.detector.fan_angles[channels]
        outwards = np.stack([np.sin(angles), -np.cos(angles)], axis=-1)
        places = centres[..., :2] + self.detector.distance_mm * outwards
        return places, centres[..., 2] + self.detector.heights_mm[rows]

    def landing(self, points: Doubles) -> tuple[Doubles, Doubles]:
        """The fractional row and channel, each (views, n), on which points cast their shadows.

        `points` are in the scanner's frame: (n, 3), or (views, n, 3) if they differ by view.
        """
        detector, sources = self.detector, self.sources[:, None]
        rays, shift = points - sources, sources - _cartesian(self.centres)[:, None]
        # The ray meets the detector's cylinder where |shift + reach * ray| is its radius.
        square = (rays[..., :2] ** 2).sum(-1)
        along = (rays[..., :2] * shift[..., :2]).sum(-1)
        beyond = detector.distance_mm**2 - (shift[..., :2] ** 2).sum(-1)
        reach = (np.sqrt(along**2 + square * beyond) - along) / square
        x, y, z = np.moveaxis(shift + reach[..., None] * rays, -1, 0)
        fan = (np.arctan2(x, -y) - self.centres[:, :1] + np.pi) % (2 * np.pi) - np.pi
        channels = detector.central_channel + fan * detector.distance_mm / detector.channel_mm
        return detector.central_row - z / detector.row_mm, channels


@dataclass(frozen=True, kw_only=True)
class Helix:
    """A scanner and its protocol. The defaults are those of He et al.'s NeuViz Prime.

    Attributes:
        source_mm: From the source to the axis.
        detector_mm: From the source to the detector.
        field_of_view_mm: The diameter that the channels span.
        row_mm: A row's height, scaled to the axis.
        channel_offset: How many channels past the middle one the ray through the axis lands.
        pitch: The table's feed in one turn, over the height of all rows at the axis.
        rotation: 1 if the angle grows from view to view, and -1 if it falls.
        first_z_mm: The patient's z at which the source starts.
        axis_x_mm: With `axis_y_mm`, where the axis passes, in DICOM patient coordinates.
    """

    source_mm: float = 570.0
    detector_mm: float = 1040.0
    channels: int = 672
    field_of_view_mm: float = 500.0
    rows: int = 64
    row_mm: float = 0.625
    channel_offset: float = 0.0
    pitch: float = 0.9
    views_per_turn: int = 2320
    table_direction: str = "in"
    rotation: int = 1
    views: int = 1
    first_angle: float = 0.0
    first_z_mm: float = 0.0
    axis_x_mm: float = 0.0
    axis_y_mm: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and type(value) is not int:
                raise ValueError(f"{field.name} must be a whole number, not {value!r}")
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if field.type is not str and not (is_number and abs(value) < _LARGEST):
                raise ValueError(f"{field.name} must be a number below {_LARGEST:,}, not {value!r}")
        for name in ("channels", "rows", "row_mm", "pitch", "views_per_turn", "views"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}")
        if self.table_direction not in list(TABLE_DIRECTIONS):
            raise ValueError(f"table_direction must be in or out, not {self.table_direction!r}")
        if self.rotation not in (1, -1):
            raise ValueError(f"rotation must be 1 or -1, not {self.rotation}")
        if (
            not 0
            < self.field_of_view_mm / 2
            < min(self.source_mm, self.detector_mm - self.source_mm)
        ):
            raise ValueError("field_of_view_mm must fit between the source and the detector")
        if abs(self.channel_offset) >= self.channels / 2:
            raise ValueError("channel_offset must be less than half of the channels")

    @property
    def feed_mm(self) -> float:
        """How far the source moves along z from one view to the next, with its sign."""
        per_turn = self.pitch * self.rows * self.row_mm
        return TABLE_DIRECTIONS[self.table_direction] * per_turn / self.views_per_turn

    def covering(self, low_mm: float, high_mm: float) -> Helix:
        """The scan that holds every view of the field of view between two z."""
        overrun = self.rows * self.row_mm / 2 * (1 + self.field_of_view_mm / 2 / self.source_mm)
        views = math.ceil((high_mm - low_mm + 2 * overrun) / abs(self.feed_mm)) + 1
        start = low_mm - overrun if self.feed_mm > 0 else high_mm + overrun
        return replace(self, views=views, first_z_mm=float(start))

    def part(self, views: range) -> Helix:
        """The same scan, cut to a run of its views."""
        angle, z, _ = self._centres(np.array([views.start]))[0].tolist()
        return replace(self, views=len(views), first_angle=angle % (2 * math.pi), first_z_mm=z)

    def geometry(self) -> Geometry:
        fan = 2 * math.asin(self.field_of_view_mm / 2 / self.source_mm)
        detector = Detector(
            channels=self.channels,
            rows=self.rows,
            distance_mm=self.detector_mm,
            channel_mm=fan * self.detector_mm / self.channels,
            row_mm=self.row_mm * self.detector_mm / self.source_mm,
            central_channel=(self.channels - 1) / 2 + self.channel_offset,
            central_row=(self.rows - 1) / 2,
        )
        to_scanner = np.eye(4)
        to_scanner[:2, 3] = -self.axis_x_mm, -self.axis_y_mm
        centres = self._centres(np.arange(self.views))
        return Geometry(detector, centres, np.zeros_like(centres), to_scanner)

    def _centres(self, views: Indices) -> Doubles:
        step = [self.rotation * 2 * np.pi / self.views_per_turn, self.feed_mm, 0]
        return np.array([self.first_angle, self.first_z_mm, self.source_mm]) + np.outer(views, step)


def _cartesian(cylindrical: Doubles) -> Doubles:
    angle, z, radius = cylindrical.T
    return np.stack([-radius * np.sin(angle), radius * np.cos(angle), z], axis=-1)
