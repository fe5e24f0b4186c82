"""A config that is built anew for each training, with some of its entries changed."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser

from spectralzoo.io.errors import InputError, reading

# These say how a command starts, and not what it builds.
_OWN_ENTRIES = ("initialize", "run")

# A new one would search all of MONAI's modules again.
LOCATOR = ComponentLocator()

_CODE = re.compile(r'"[$@%]|_target_')

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """The entries of a config, from which `build` makes fresh components."""

    entries: Mapping[str, Any]

    def where(self, **entries: Any) -> "Recipe":
        """A copy with other values. A name may reach inside an entry, as in ``train#dataset``."""
        return Recipe({**self.entries, **entries})

    def under(self, overlay: str) -> "Recipe":
        """A copy under an overlay, named by its path in the bundle's ``configs/``."""
        path = Path(self.entries["bundle_root"], "configs", overlay)
        return self.where(**ConfigParser.load_config_file(path))

    def build(self) -> Callable[[str], Any]:
        """A function from an id to its value or component, which is made when first asked for."""
        parser = ConfigParser({})
        parser.locator = LOCATOR
        for name, value in self.entries.items():
            parser[name] = deepcopy(value) if isinstance(value, dict | list) else value
        return parser.get_parsed_content


def load_recipe(
    bundle_root: str | Path, config: str, settings: Mapping[str, Any], **entries: Any
) -> Recipe:
    """A bundle's ``configs/<config>``, under the settings of the command that is running.

    Args:
        settings: From ``command.settings()``: the running config, with its overlays and flags.
        entries: What those leave out, ``output_dir`` and ``device``, and any other entry.
    """
    own = ConfigParser.load_config_file(Path(bundle_root, "configs", config))
    imports = list(dict.fromkeys([*own["imports"], *settings.get("imports", ())]))
    merged = {**own, **settings, "imports": imports, "bundle_root": Path(bundle_root), **entries}
    return Recipe({name: value for name, value in merged.items() if name not in _OWN_ENTRIES})


def as_trained(recipe: Recipe) -> Recipe:
    """An ``inference.json`` with the classes, threshold and input that its weights were made for.

    They come from the bundle in which ``weights`` lies, unless a flag has set them. Without this,
    a network would silently be shown another view than it learned from.
    """
    weights = Path(recipe.build()("weights"))
    own, theirs = Path(recipe.entries["bundle_root"], "configs"), weights.parent / "../configs"
    if not weights.is_file() or own.resolve() == theirs.resolve():
        return recipe
    if not (config := theirs / "inference.json").is_file():
        logger.warning("%s lies in no bundle; repeat the flags of its training here.", weights)
        return recipe
    with reading(config, "a config"):
        trained = dict(json.loads(config.read_bytes()))
    defaults = json.loads((own / "inference.json").read_bytes())
    names = ("classes", "threshold", *json.loads((own / "train.json").read_bytes())["exported"])
    taken = {
        name: trained[name]
        for name in names
        if name in trained.keys() & defaults.keys() and recipe.entries[name] == defaults[name]
    }
    if _CODE.search(json.dumps(taken)):  # Naming a file of weights must not run code beside it.
        raise InputError(f"{weights} needs files of its own bundle; run {config.resolve()}.")
    return recipe.where(**taken)
