"""A config that is built anew for each training, with some of its entries changed."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser

# These say how a command starts, and not what it builds.
_OWN_ENTRIES = ("initialize", "run")

# A new one would search all of MONAI's modules again.
LOCATOR = ComponentLocator()


@dataclass(frozen=True)
class Recipe:
    """The entries of a config, from which `build` makes fresh components."""

    entries: Mapping[str, Any]

    def where(self, **entries: Any) -> Recipe:
        """A copy with other values. A name may reach inside an entry, as in ``train#dataset``."""
        return Recipe({**self.entries, **entries})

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
