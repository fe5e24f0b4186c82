"""The classes, threshold and input that weights were trained for, wherever their file is taken."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spectralzoo.io.errors import InputError, reading
from spectralzoo.io.files import file_sha256
from spectralzoo.workflows.classification.recipe import Recipe
from spectralzoo.workflows.tracking.privacy import HIDDEN, public_settings
from spectralzoo.workflows.training.export import WEIGHTS_HASH, read_record

_HASH = "sha256"
_OWN_FILE = re.compile(r"\$Path\(@bundle_root, '([\w./]+)'\)")
_CODE = re.compile(r'"[$@%]|_target_')

logger = logging.getLogger(__name__)


def trained_entries(recipe: Recipe, threshold: float) -> dict[str, Any]:
    """The entries of a ``train.json`` that inference must repeat."""
    part = recipe.build()
    return {name: part(name) for name in ("classes", *part("exported"))} | {"threshold": threshold}


def weights_record(recipe: Recipe, threshold: float) -> dict[str, Any]:
    """What a file of weights says of itself. It goes to MLflow, so a hash stands for a path."""
    entries, unused = trained_entries(recipe, threshold), recipe.build()("unused")
    record = {name: value for name, value in entries.items() if name not in unused}
    for name, value in record.items():
        if isinstance(value, str | Path):
            is_path = public_settings({name: value})[name] == HIDDEN
            record[name] = {_HASH: _hash_of(value)} if is_path else str(value)
    return record


def as_trained(recipe: Recipe) -> Recipe:
    """An ``inference.json`` with the classes, threshold and input that its weights were made for.

    They come from the weights' own bundle, or else from their file, unless a flag has set them.
    Without this, a network would silently be shown another view than it learned from.
    """
    part = recipe.build()
    weights, own = Path(part("weights")), Path(recipe.entries["bundle_root"]).resolve()
    if not weights.is_file():
        return recipe
    record, home = read_record(weights), weights.resolve().parent.parent
    if _is_bundle_of(home, weights, record):
        if home == own:
            return recipe
        trained = _entries_of(home, ("classes", "threshold", *_config(own, "train")["exported"]))
    elif not (trained := record) and _hash_of(weights) != _hash_of(own / "models/model.pt"):
        logger.warning("%s is not as train wrote it, so this config's settings apply.", weights)

    defaults, taken = _config(own, "inference"), {}
    for name in trained.keys() & defaults.keys():
        value, given, default = trained[name], recipe.entries[name], defaults[name]
        if isinstance(value, dict) and _HASH not in value:
            taken[name] = value | {k: v for k, v in given.items() if v != default.get(k)}
        elif given != default:
            continue
        elif not isinstance(value, dict):
            taken[name] = value
        elif value[_HASH] is None or value[_HASH] != _hash_of(part(name)):
            raise InputError(
                f"{weights} was trained with its own --{name}; add that flag, or run its bundle."
            )
    # Naming a file of weights must not run code beside it, and an encoder's file is a program.
    if _CODE.search(json.dumps(taken, default=str)) or _hash_of(taken.get("encoder")):
        raise InputError(f"{weights} needs files of its own bundle; run that bundle's configs.")
    return recipe.where(**taken)


def _is_bundle_of(folder: Path, weights: Path, record: Mapping[str, Any]) -> bool:
    """Whether the configs are these weights', which may have been put in another model's place."""
    if not (folder / "configs/inference.json").is_file():
        return False
    return not record or _config(folder, "metadata").get(WEIGHTS_HASH) == file_sha256(weights)


def _entries_of(bundle: Path, names: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: bundle / match[1] if (match := _OWN_FILE.fullmatch(str(value))) else value
        for name, value in _config(bundle, "inference").items()
        if name in names
    }


def _config(bundle: Path, name: str) -> dict[str, Any]:
    path = bundle / "configs" / f"{name}.json"
    with reading(path, "a config"):
        return dict(json.loads(path.read_bytes()))


def _hash_of(value: object) -> str | None:
    path = Path(str(value))
    return file_sha256(path) if value is not None and path.is_file() else None
