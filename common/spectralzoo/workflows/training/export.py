"""Write what was trained as a bundle of its own."""

import json
import logging
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spectralzoo.io.errors import InputError

logger = logging.getLogger(__name__)


class BundleExport:
    """Copies a bundle to ``output_dir/bundle``, with new weights and a card that says so.

    Args:
        network: the bundle's whole ``network_def``, of which only a part may be training.
        entries: config entries that the new weights depend on, such as the preset.
    """

    def __init__(
        self,
        network: nn.Module,
        bundle_root: str | Path,
        output_dir: str | Path,
        entries: Mapping[str, Any],
    ) -> None:
        self.network, self.entries = network, entries
        self.source, self.target = (
            Path(bundle_root).resolve(),
            Path(output_dir).resolve() / "bundle",
        )
        if self.source.is_relative_to(self.target):
            raise InputError(f"{self.target} is the bundle being run; choose another --output_dir.")
        if self.target.exists() and not (self.target / "configs" / "metadata.json").is_file():
            raise InputError(f"{self.target} is not a bundle; move it or change --output_dir.")
        self._is_ours = False

    def save(self, facts: Mapping[str, Any]) -> None:
        """Write the network as it is now, with the settings and scores that describe it."""
        if not self._is_ours:
            self._set_aside_earlier_training()
            self._copy_configs()
            self._is_ours = True
        partial = self.target / "models" / "model.partial"
        state = {key: value.cpu().contiguous() for key, value in self.network.state_dict().items()}
        torch.save(state, partial)
        partial.replace(partial.with_suffix(".pt"))
        rows = "".join(f"| {name} | {value} |\n" for name, value in facts.items())
        (self.target / "docs" / "README.md").write_text(
            "# Retrained bundle\n\nThese weights come from this bundle's `train.json`. The figures "
            "published for the shipped weights do not apply to them. This is research software, "
            f"not a medical device.\n\n| Setting or score | Value |\n|---|---|\n{rows}",
            encoding="utf-8",
        )

    def _set_aside_earlier_training(self) -> None:
        if self.target.exists():
            names = (self.target.with_name(f"bundle_earlier_{n}") for n in count(1))
            kept = self.target.rename(next(name for name in names if not name.exists()))
            logger.info("The earlier training's bundle is kept as %s", kept)

    def _copy_configs(self) -> None:
        for folder in ("models", "docs"):
            (self.target / folder).mkdir(parents=True)
        # Sub-folders of models/ hold weights that this training leaves as they are.
        for pattern in ("LICENSE", "configs/**/*.*", "models/*/*.pt"):
            for path in self.source.glob(pattern):
                copy = self.target / path.relative_to(self.source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        entries = {name: self._portable(value) for name, value in self.entries.items()}
        for path in self.target.glob("configs/*.json"):
            config = json.loads(path.read_bytes())
            config |= {name: value for name, value in entries.items() if name in config}
            path.write_text(json.dumps(config, indent=4) + "\n", encoding="utf-8")

    def _portable(self, value: Any) -> Any:
        """An entry as the new configs hold it. A file, such as a basis, moves in beside them."""
        if not isinstance(value, Path):
            return value
        if not value.is_file():
            return str(value)
        name = f"configs/trained_with{value.suffix}"
        shutil.copyfile(value, self.target / name)
        return f"$Path(@bundle_root, {name!r})"
