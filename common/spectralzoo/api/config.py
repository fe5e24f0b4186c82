"""A bundle's ``inference.json``, built without a command line."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from spectralzoo.io.bundles import find_bundle
from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import check_range
from spectralzoo.workflows.classification.recipe import LOCATOR
from spectralzoo.workflows.command import check_device, check_entry
from spectralzoo.workflows.failures import describe

_FOR_FILES = ("input", "input_high", "output_dir", "output_format", "cache")

# A library leaves its caller's logging alone, and MONAI need not warn of that.
logging.getLogger("monai.bundle.workflows").addFilter(
    lambda record: "set to False, skipping logging" not in record.getMessage()
)


class Config(ConfigWorkflow):
    """A bundle's config with `flags` in its entries' place, for single scans or for pairs."""

    def __init__(self, bundle: str | Path, flags: Mapping[str, Any], paired: bool = False) -> None:
        root = find_bundle(bundle)
        super().__init__(
            str(root / "configs/inference.json"), logging_file=False, workflow_type="infer"
        )
        self.root, self.flags = root, flags
        if (root / "scripts").is_dir():  # As MONAI does before it runs a config.
            sys.path.insert(1, str(root))
        for name in flags:
            if name in _FOR_FILES:
                raise InputError(f"{name} is for the command; call the model with an image.")
            check_entry(name, self.parser.get())
            if flags[name] is None and self.parser.get(name) is not None:
                check_range(name, None)  # `initialize` takes None for a setting that is left open.
        if "device" in flags:
            check_device(flags["device"])
        self.parser.locator = LOCATOR
        self.parser.update({**flags, "input_high": "high"} if paired else dict(flags))
        with input_errors():
            self.initialize()

    def part(self, name: str) -> Any:
        """An entry's value or component, which is built once."""
        with input_errors():
            return self.parser.get_parsed_content(name)


@contextmanager
def input_errors() -> Iterator[None]:
    """Raise what the user can mend as an `InputError`, whatever MONAI has wrapped it in."""
    try:
        yield
    except RuntimeError as error:
        if line := describe(error):
            raise InputError(line) from None
        raise
