"""What of a config may go to MLflow. Any text may name a patient, unless it is a choice of ours."""

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

HIDDEN = "given"

# Settings whose text a command checks against a list of its own, if it is not a file's name.
_CHOICES = {
    *("architecture", "network", "ct_model", "preset", "generator_preset", "lnfa", "without"),
    *("basis", "minerals", "bins_kev", "energies", "derive", "method", "compare", "images"),
    *("pairs", "phantom", "region", "window", "sample", "schedule", "encoder_mode"),
    *("precision", "output_format", "device", "table_direction", "scanner_axes"),
}

# Settings that name a user's data, if only by one word.
_OF_THE_DATA = {
    *("input", "input_high", "output_dir", "external", "anatomy", "labels", "cache", "rois"),
    *("dataset_dir", "mask", "series", "subgroups", "readers"),
}


def public_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, which stand before ``imports``, with `HIDDEN` for what is private."""
    return {
        name: HIDDEN if _is_private(name, value) else _plain(value)
        for name, value in _settings(config).items()
    }


def without_private_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config in which each path, or name of data, that a user has written is None."""
    private = [
        name
        for name, value in _literals(config).items()
        if name in _OF_THE_DATA or (isinstance(value, str) and _is_path(value))
    ]
    return {**config, **dict.fromkeys(private)}


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return _literals(dict(takewhile(lambda entry: entry[0] != "imports", config.items())))


def _literals(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in config.items()
        if not (isinstance(value, dict) or str(value).startswith(("$", "@")) or "#" in name)
    }


def _is_private(name: str, value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_private(name, item) for item in value)
    if value is None or isinstance(value, int | float):
        return False
    return name not in _CHOICES or any(map(_is_path, str(value).split(",")))


def _is_path(text: str) -> bool:
    return Path(text).name != text or Path(text).suffix[1:].isalpha() or Path(text).is_file()


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value if value is None or isinstance(value, int | float) else str(value)
