"""Write what was trained as a bundle of its own."""

import json
import logging
import re
import shutil
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spectralzoo.io.errors import InputError
from spectralzoo.io.files import file_sha256, replacing
from spectralzoo.workflows.inferer import read_weights
from spectralzoo.workflows.training.checkpoint import write_tensors

TOKEN = "training"
"""The fact that says which training made a bundle."""

WEIGHTS_HASH = "weights_sha256"
"""The key of ``metadata.json`` that says which weights the configs were written for."""

_CARD, _METADATA, _WEIGHTS = "docs/README.md", "configs/metadata.json", "models/model.pt"
_RECORD = "spectralzoo"

# A study trains its own models, and reads an entry such as the network as a list of them.
_NOT_OF_THE_WEIGHTS = ("metadata.json", "study.json")

logger = logging.getLogger(__name__)


class BundleExport:
    """Copies a bundle to ``output_dir/bundle``, with new weights and a card that says so.

    Args:
        network: the bundle's whole ``network_def``, of which only a part may be training.
        entries: config entries that the new weights depend on, such as the preset.
        record: what the file of weights is to say of itself; see `state_with`.
        inputs: for ``metadata.json``, how each input differs from the shipped first one, with
            its ``channel_def`` as a list. By default, the fact ``bins`` counts the channels.
        outputs: the names of the output's channels; by default, the fact ``materials``.
    """

    def __init__(
        self,
        network: nn.Module,
        bundle_root: str | Path,
        output_dir: str | Path,
        entries: Mapping[str, Any],
        record: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Mapping[str, Any]] | None = None,
        outputs: Sequence[str] = (),
    ) -> None:
        self.network, self.entries, self.record = network, entries, record
        self.inputs, self.outputs = inputs, outputs
        self.source, self.target = (
            Path(bundle_root).resolve(),
            Path(output_dir).resolve() / "bundle",
        )
        if self.source.is_relative_to(self.target):
            raise InputError(f"{self.target} is the bundle being run; choose another --output_dir.")
        if self.target.exists() and not (self.target / _METADATA).is_file():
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
        with replacing(bundle / _WEIGHTS) as partial:
            write_tensors(partial, state_with(self.network, self.record))
        metadata = self._metadata(facts) | {WEIGHTS_HASH: file_sha256(bundle / _WEIGHTS)}
        with replacing(bundle / _METADATA) as partial:
            partial.write_text(json.dumps(metadata, indent=4) + "\n", encoding="utf-8")
        card = (
            "# Retrained bundle\n\nThese weights come from this bundle's `train.json`. The figures "
            "published for the shipped weights do not apply to them. This is research software, "
            "not a medical device.\n\n| Setting or score | Value |\n|---|---|\n"
            + "".join(f"{_row(name, value)}\n" for name, value in facts.items())
        )
        with replacing(bundle / _CARD) as partial:
            partial.write_text(card, encoding="utf-8")

    def _metadata(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """The source's, less its claims for the shipped weights. It goes to MLflow as it is."""
        metadata = json.loads((self.source / _METADATA).read_bytes())
        metadata["data_source"] = _data_source(facts)
        metadata["intended_use"] = "Research only; not a medical device."
        bins = [f"energy bin {n + 1}, from the lowest" for n in range(facts.get("bins", 0))]
        outputs = self.outputs or re.findall("[^ ,]+", facts.get("materials", ""))
        formats = metadata.get("network_data_format", {})
        if "inputs" in formats and (self.inputs or bins):
            first = next(iter(formats["inputs"].values()))
            inputs = self.inputs or {"image": {"channel_def": bins}}
            formats["inputs"] = {name: _tensor(first, **own) for name, own in inputs.items()}
        if "outputs" in formats and outputs:
            name, first = next(iter(formats["outputs"].items()))
            formats["outputs"][name] = _tensor(first, outputs)
        return metadata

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
        entries = {name: _portable(name, value, bundle) for name, value in self.entries.items()}
        for path in bundle.glob("configs/*.json"):
            if path.name in _NOT_OF_THE_WEIGHTS:
                continue
            config = json.loads(path.read_bytes())
            config |= {name: value for name, value in entries.items() if name in config}
            path.write_text(json.dumps(config, indent=4) + "\n", encoding="utf-8")


def state_with(network: nn.Module, record: Mapping[str, Any] | None) -> dict[str, Tensor]:
    """A bare state dict. The record lies where torch keeps its own, so any loader takes it."""
    state: Any = OrderedDict(
        (key, value.cpu().contiguous()) for key, value in network.state_dict().items()
    )
    if record:
        state._metadata = {_RECORD: {"json": json.dumps(record)}}
    return state


def read_record(weights: Path) -> dict[str, Any]:
    """The record that `state_with` gave a file; empty if it has none."""
    read_weights(weights)  # Refuses a file that holds none.
    state = torch.load(weights, map_location="meta", weights_only=True)
    return json.loads(getattr(state, "_metadata", {}).get(_RECORD, {}).get("json", "{}"))


def _data_source(facts: Mapping[str, Any]) -> str:
    data = "the bundle's simulator"
    if facts.get("input"):
        data = "the user's own data"
    elif facts.get("anatomy"):
        data += ", with the user's routine CT as anatomy"
    start = ", starting from earlier weights" if facts.get("weights") else ""
    return f"Retrained on {data}{start}; see {_CARD}."


def _tensor(base: Mapping[str, Any], channel_def: Sequence[str], **changes: Any) -> dict[str, Any]:
    channels = {str(index): name for index, name in enumerate(channel_def)}
    return {**base, **changes, "num_channels": len(channels), "channel_def": channels}


def _portable(name: str, value: Any, bundle: Path) -> Any:
    """An entry as the new configs hold it. A file, such as a basis, moves in beside them.

    Weights take the place of those that the bundle keeps under the entry's name.
    """
    place = f"models/{name}/model.pt"
    if not (bundle / place).is_file():
        if not isinstance(value, Path):
            return value
        place = f"configs/trained_with{value.suffix}"
    if not Path(value).is_file():
        return str(value)
    shutil.copyfile(value, bundle / place)
    return f"$Path(@bundle_root, {place!r})"


def _row(name: str, value: object) -> str:
    return f"| {name} | {value} |"
