"""JSON results, such as a case's ``summary.json``. In their keys a dot means a nested object."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spectralzoo import __version__
from spectralzoo.io.files import file_sha256

FORMAT_VERSION = 1


def provenance(metadata: Mapping[str, Any], weights: str | Path | None) -> dict[str, Any]:
    """What made a result: this package, the bundle that `metadata` describes, and its weights."""
    entries = {
        "format_version": FORMAT_VERSION,
        "spectralzoo_version": __version__,
        "bundle.name": metadata["name"],
        "bundle.version": metadata["version"],
    }
    if weights is not None:
        entries["weights_sha256"] = file_sha256(Path(weights))
    return entries


def write_json(path: Path, entries: Mapping[str, Any]) -> None:
    """Write entries with dotted keys as nested objects."""
    path.write_text(json.dumps(nest(entries), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read nested objects back as entries with dotted keys."""
    return flatten(json.loads(path.read_bytes()))


def nest(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dictionaries, with one level for each dot in a key."""
    document: dict[str, Any] = {}
    for key, value in entries.items():
        *parents, leaf = key.split(".")
        branch = document
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = value
    return document


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The inverse of `nest`."""
    entries: dict[str, Any] = {}
    for key, value in document.items():
        is_branch = isinstance(value, dict)
        entries |= flatten(value, f"{prefix}{key}.") if is_branch else {prefix + key: value}
    return entries
