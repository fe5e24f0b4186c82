"""Flags that take several values."""

from pathlib import Path


def listed(value: object) -> list[str]:
    """The items of ``a,b``, whether it arrived as text, a tuple or a number; none of None."""
    if value is None:
        return []
    if isinstance(value, Path) and value.exists():
        return [str(value)]
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return list(dict.fromkeys(text for item in items if (text := str(item).strip())))
