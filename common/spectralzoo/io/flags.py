"""The values of flags: lists, and the range of each number."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spectralzoo.io.errors import InputError

#: A range in words, and the test of a finite number.
_Range = tuple[str, Callable[[Any], bool]]


def _whole(low: int, high: float = math.inf) -> _Range:
    words = f"a whole number from {low} " + ("up" if high == math.inf else f"to {high}")
    return words, lambda number: type(number) is int and low <= number <= high


_POSITIVE: _Range = "a number above 0", lambda number: number > 0
_NOT_NEGATIVE: _Range = "a number from 0 up", lambda number: number >= 0

#: A flag of one name has one range, in every bundle.
RANGES: dict[str, _Range] = {
    **dict.fromkeys(("max_steps", "hrnet_steps", "rescans", "workers"), _whole(0)),
    **dict.fromkeys(("batch_size", "epochs", "folds", "patience", "validate_every"), _whole(1)),
    **dict.fromkeys(("labeller_steps", "scans", "torsos"), _whole(1)),
    **dict.fromkeys(("learning_rate", "max_minutes", "huber_delta", "kvp"), _POSITIVE),
    **dict.fromkeys(("pixel_mm", "step_mm", "ct_voxel_mm", "voxel_um"), _POSITIVE),
    **dict.fromkeys(("added_noise", "boundary_weight", "hr_weight", "huber_weight"), _NOT_NEGATIVE),
    "ct_size": _whole(8),
    "patch_size": _whole(32),
    "inception_blocks": _whole(0, 4),
    "seed": _whole(0, 2**32 - 1),
    "photons": ("0 or a number from 1 to 1e15", lambda number: number == 0 or 1 <= number <= 1e15),
    "share": ("a number from 0.1 to 1", lambda number: 0.1 <= number <= 1),
    "threshold": ("a probability from 0 to 1", lambda number: 0 <= number <= 1),
}


def check_range(name: str, value: object) -> None:
    """Refuse a value outside the flag's range, if it has one."""
    if name in RANGES:
        words, holds = RANGES[name]
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and value != math.inf and holds(value)):
            raise InputError(f"--{name} is {words}, not '{value}'.")


def listed(value: object) -> list[str]:
    """The items of ``a,b``, whether it arrived as text, a tuple or a number; none of None."""
    if value is None:
        return []
    if isinstance(value, Path) and value.exists():
        return [str(value)]
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return list(dict.fromkeys(text for item in items if (text := str(item).strip())))
