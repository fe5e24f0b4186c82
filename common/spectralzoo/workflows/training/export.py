"""Write what was trained as a bundle of its own."""

import json
import logging
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from torch import nn

from spectralzoo.io.errors import InputError
from spectralzoo.io.files import replacing
from spectralzoo.workflows.training.checkpoint import write_tensors

TOKEN = "training"
"""The fact that says which training made a bundle."""

_CARD = "docs/README.md"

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

    def save(self, facts: Mapping[str, Any]) -> None:
        """Write the network as it is now, with the settings and scores that describe it.

        A bundle whose card has another `TOKEN` than `facts` is another training's, and is kept.
        """
        card = self.target / _CARD
        if card.is_file() and _row(TOKEN, facts[TOKEN]).encode() in card.read_bytes():
            self._write(self.target, facts)
            return
        partial = self.target.with_name(".bundle.partial")
        shutil.rmtree(partial, ignore_errors=True)
        self._copy_configs(partial)
        self._write(partial, facts)
        self._set_aside_earlier_training()
        partial.rename(self.target)

    def _write(self, bundle: Path, facts: Mapping[str, Any]) -> None:
        state = {key: value.cpu().contiguous() for key, value in self.network.state_dict().items()}
        with replacing(bundle / "models" / "model.pt") as partial:
            write_tensors(partial, state)
        card = (
            "# Retrained bundle\n\nThese weights come from this bundle's `train.json`. The figures "
            "published for the shipped weights do not apply to them. This is research software, "
            "not a medical device.\n\n| Setting or score | Value |\n|---|---|\n"
            + "".join(f"{_row(name, value)}\n" for name, value in facts.items())
        )
        with replacing(bundle / _CARD) as partial:
            partial.write_text(card, encoding="utf-8")

    def _set_aside_earlier_training(self) -> None:
        if self.target.exists():
            names = (self.target.with_name(f"bundle_earlier_{n}") for n in count(1))
            kept = self.target.rename(next(name for name in names if not name.exists()))
            logger.info("The earlier training's bundle is kept as %s", kept)

    def _copy_configs(self, bundle: Path) -> None:
        for folder in ("models", "docs"):
            (bundle / folder).mkdir(parents=True)
        # Sub-folders of models/ hold weights that this training leaves as they are.
        for pattern in ("LICENSE", "configs/**/*.*", "scripts/**/*.py", "models/*/*.pt"):
            for path in self.source.glob(pattern):
                copy = bundle / path.relative_to(self.source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        entries = {name: _portable(value, bundle) for name, value in self.entries.items()}
        for path in bundle.glob("configs/*.json"):
            config = json.loads(path.read_bytes())
            config |= {name: value for name, value in entries.items() if name in config}
            path.write_text(json.dumps(config, indent=4) + "\n", encoding="utf-8")


def _portable(value: Any, bundle: Path) -> Any:
    """An entry as the new configs hold it. A file, such as a basis, moves in beside them."""
    if not isinstance(value, Path):
        return value
    if not value.is_file():
        return str(value)
    name = f"configs/trained_with{value.suffix}"
    shutil.copyfile(value, bundle / name)
    return f"$Path(@bundle_root, {name!r})"


def _row(name: str, value: object) -> str:
    return f"| {name} | {value} |"
