"""Sorting the images of one series into stacks: evenly spaced, one grid, one acquisition."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from spectralzoo.io.dicom.headers import Frame
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Grid

_SAME_POSITION_MM = 0.005


@dataclass(frozen=True)
class Stack:
    """Images that form one volume, in ascending position along their normal."""

    frames: tuple[Frame, ...]
    notes: tuple[str, ...] = ()

    @property
    def is_axial(self) -> bool:
        return _main_axis(self.frames[0]) == 2

    def grid(self) -> Grid:
        """The slice step comes from the positions, not the normal, so gantry tilt is exact."""
        first, last, count = self.frames[0], self.frames[-1], len(self.frames)
        affine = np.eye(4)
        if count > 1:
            affine[:3, 0] = np.subtract(last.position, first.position) / (count - 1)
        else:
            affine[:3, 0] = np.multiply(first.normal, first.thickness or 1.0)
        # PixelSpacing gives the step between rows first, the orientation the way along a row.
        affine[:3, 1] = np.multiply(first.orientation[3:], first.spacing[0])
        affine[:3, 2] = np.multiply(first.orientation[:3], first.spacing[1])
        affine[:3, 3] = first.position
        return Grid((count, *first.file.shape), affine)


def split_series(frames: Sequence[Frame]) -> list[Stack]:
    """Split a series so that every image is in exactly one stack, and note each split."""
    layers = [layer for alike in _alike(frames) for layer in _acquisitions(_in_order(alike))]
    layers.sort(key=lambda layer: (_energy(layer[0]) or 0, layer[0].acquisition or 0, _span(layer)))
    runs = [_even_runs(layer) for layer in layers]
    shared = _series_notes(layers)
    stacks = []
    for layer_runs in runs:
        gaps = [_gap_note(before, after) for before, after in pairwise(layer_runs)]
        for index, run in enumerate(layer_runs):
            stacks.append(Stack(tuple(run), (*shared, *gaps[max(0, index - 1) : index + 1])))
    return stacks


def _alike(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group by size, orientation, spacing, thickness and energy, allowing for rounding."""
    exact = _group(
        frames, lambda f: (f.file.shape, f.orientation, f.spacing, f.thickness, f.energy)
    )
    groups: list[list[Frame]] = []
    for members in exact:
        match = next((group for group in groups if _are_alike(group[0], members[0])), None)
        if match is None:
            groups.append(members)
        else:
            match.extend(members)
    return groups


def _are_alike(a: Frame, b: Frame) -> bool:
    def close(x: float | None, y: float | None, tolerance: float) -> bool:
        return x is None or y is None or abs(x - y) <= tolerance * max(x, y)

    return (
        a.file.shape == b.file.shape
        and close(_energy(a), _energy(b), 0.02)
        and close(a.thickness, b.thickness, 0.05)
        and all(close(x, y, 2e-4) for x, y in zip(a.spacing, b.spacing, strict=True))
        and all(abs(x - y) <= 2e-4 for x, y in zip(a.orientation, b.orientation, strict=True))
    )


def _acquisitions(frames: list[Frame]) -> list[list[Frame]]:
    """Split ordered images into passes over the patient, each with one image a position."""
    numbered = sorted(_group(frames, lambda f: f.acquisition), key=lambda g: g[0].acquisition or 0)
    if len(numbered) in (1, len(frames)):
        return _without_repeats(frames)
    # Sequential scans number every table stop, so a new pass starts only where ranges overlap.
    passes: list[list[list[Frame]]] = [[]]
    normal = frames[0].normal
    ranges: list[tuple[float, float]] = []
    for group in numbered:
        low, high = np.dot([group[0].position, group[-1].position], normal)
        if any(low - _SAME_POSITION_MM <= b and a <= high + _SAME_POSITION_MM for a, b in ranges):
            passes.append([])
            ranges = []
        passes[-1].append(group)
        ranges.append((low, high))
    joined = (_in_order([frame for group in groups for frame in group]) for groups in passes)
    return [layer for frames in joined for layer in _without_repeats(frames)]


def _without_repeats(frames: list[Frame]) -> list[list[Frame]]:
    places = _places(frames)
    depth = max(Counter(places).values())
    if depth == 1:
        return [frames]
    for index in range(len(frames[0].labels)):
        layers = _by_label(frames, index)
        if len(layers) == depth and all(len(set(_places(layer))) == len(layer) for layer in layers):
            return layers

    # Instance numbers are the last resort, and are trusted only where they count in even steps.
    if len(frames) == depth * len(set(places)) and len({f.instance for f in frames}) == len(frames):
        ranked = sorted(zip(places, frames, strict=True), key=lambda p: (p[0], p[1].instance or 0))
        layers = [[frame for _, frame in ranked[rank::depth]] for rank in range(depth)]
        steps = (np.diff([frame.instance or 0 for frame in layer]) for layer in layers)
        if all(len(set(step)) <= 1 for step in steps):
            return layers
    repeat = next(index for index, (a, b) in enumerate(pairwise(places)) if a == b)
    raise InputError(
        f"{frames[repeat].file.path}: lies at the same position as "
        f"{frames[repeat + 1].file.path.name}, and no tag tells their acquisitions apart; "
        "put each acquisition in a folder of its own."
    )


def _even_runs(frames: list[Frame]) -> list[list[Frame]]:
    """Cut ordered images into evenly spaced runs. Of two runs, the longer gets a shared image."""
    positions = np.array([frame.position for frame in frames])
    steps = np.diff(positions, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    changes = np.linalg.norm(np.diff(steps, axis=0), axis=1)
    bends = 1 + np.flatnonzero(changes > _rounding_mm(np.minimum(lengths[:-1], lengths[1:])))
    corners = [0, *bends.tolist(), len(frames) - 1]
    segments = [part for a, b in pairwise(corners) for part in _straight(positions, a, b)]
    segments.sort(key=lambda s: (s[0] - s[1], np.linalg.norm(positions[s[1]] - positions[s[0]])))

    owners = np.full(len(frames), -1)
    for number, (first, last) in enumerate(segments):
        span = owners[first : last + 1]
        span[span < 0] = number
    cuts = [0, *(1 + np.flatnonzero(np.diff(owners))).tolist(), len(frames)]
    return [frames[start:stop] for start, stop in pairwise(cuts)]


def _straight(positions: NDArray[np.float64], first: int, last: int) -> list[tuple[int, int]]:
    """Cut where steps that each pass for rounding add up to a real drift."""
    if last - first < 2:
        return [(first, last)]
    even = np.linspace(positions[first], positions[last], last - first + 1)
    drift = np.linalg.norm(positions[first : last + 1] - even, axis=1)
    if drift.max() <= _rounding_mm(np.linalg.norm(even[1] - even[0])):
        return [(first, last)]
    worst = first + int(drift.argmax())
    return _straight(positions, first, worst) + _straight(positions, worst, last)


def _rounding_mm(step_mm: NDArray[np.float64] | np.floating) -> NDArray[np.float64]:
    """How far rounding may move a slice: some scanners state positions to 0.1 mm."""
    return np.asarray(np.maximum(0.01 * step_mm, np.minimum(0.11, 0.3 * step_mm)))


def _series_notes(layers: list[list[Frame]]) -> list[str]:
    if len(layers) == 1:
        return []
    shown = "; ".join(_describe(layer) for layer in layers[:4]) + "; ..." * (len(layers) > 4)
    notes = [f"The series was split into {len(layers)} acquisitions or geometries: {shown}."]
    for a, b in combinations(layers[:4], 2):
        if note := pair_note(a, b):
            return [*notes, note]
    for a, b in pairwise(sorted(layers[:4], key=_span)):
        if _main_axis(a[0]) == _main_axis(b[0]) and max(_span(a)) < min(_span(b)):
            notes.append(_gap_note(a, b))
    return notes


def pair_note(a: Sequence[Frame], b: Sequence[Frame]) -> str | None:
    """A note if two ordered sets of images cover the same positions at two energies."""
    a, b = sorted((a, b), key=lambda frames: _energy(frames[0]) or 0)
    low, high = _energy(a[0]) or 0, _energy(b[0]) or 0
    if low == 0 or high < 1.1 * low or len(a) != len(b) or a[0].file.shape != b[0].file.shape:
        return None
    if not np.allclose([a[0].position, a[-1].position], [b[0].position, b[-1].position], atol=0.1):
        return None
    return (
        f"The images at {a[0].energy} and {b[0].energy} look like a dual-energy pair; "
        "--input_high decomposes them as one."
    )


def _gap_note(before: list[Frame], after: list[Frame]) -> str:
    axis = _main_axis(before[0])
    _, a, b, _ = sorted([*_span(before), *_span(after)])
    return (
        f"The series has a gap or a change of spacing between {'xyz'[axis]} = {a:g} and {b:g} mm "
        f"({abs(b - a):.3g} mm apart); each evenly spaced run is a case."
    )


def _describe(layer: list[Frame]) -> str:
    first = layer[0]
    low, high = _span(layer)
    facts = [
        f"{len(layer)} slices from {'xyz'[_main_axis(first)]} = {low:g} to {high:g} mm",
        first.thickness and f"thickness {first.thickness:g} mm",
        first.energy and str(first.energy),
        first.acquisition and f"acquisition {first.acquisition:g}",
    ]
    return ", ".join(fact for fact in facts if isinstance(fact, str))


def _energy(frame: Frame) -> float | None:
    return frame.energy.value if frame.energy else None


def _main_axis(frame: Frame) -> int:
    return int(np.abs(frame.normal).argmax())


def _span(layer: list[Frame]) -> tuple[float, float]:
    axis = _main_axis(layer[0])
    return layer[0].position[axis], layer[-1].position[axis]


def _heights(frames: Sequence[Frame]) -> NDArray[np.float64]:
    return np.asarray(np.dot([frame.position for frame in frames], frames[0].normal))


def _in_order(frames: Sequence[Frame]) -> list[Frame]:
    return [frames[index] for index in np.argsort(_heights(frames), kind="stable")]


def _places(ordered: Sequence[Frame]) -> list[int]:
    """For each image, the number of its position; equal for images that lie on each other."""
    return [0, *np.cumsum(np.diff(_heights(ordered)) > _SAME_POSITION_MM).tolist()]


def _by_label(frames: Iterable[Frame], index: int) -> list[list[Frame]]:
    return _group(frames, lambda frame: frame.labels[index])


def _group(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())
