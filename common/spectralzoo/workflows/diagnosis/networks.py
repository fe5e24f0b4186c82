"""The network that ``--network`` or ``--encoder`` names, and the weights that it starts from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spectralzoo.io.errors import InputError, reading
from spectralzoo.networks.classifiers import published
from spectralzoo.networks.classifiers.compact import SlabBackbone
from spectralzoo.networks.classifiers.encoder import EncoderBackbone
from spectralzoo.networks.classifiers.pooling import PooledClassifier
from spectralzoo.transforms.classifier_input import ChooseChannelsd
from spectralzoo.workflows.inferer import read_weights

_PUBLISHED = {
    "resnet50": published.resnet50,
    "densenet121": published.densenet121,
    "resnext50": published.resnext50,
    "swin": published.swin,
}
NETWORKS = ("compact", *_PUBLISHED)
ENCODER_MODES = ("probe", "finetune")


def classifier(
    network: str,
    channels: int,
    classes: int,
    region: str = "lesion",
    encoder: str | Path | None = None,
    encoder_mode: str = "probe",
) -> PooledClassifier:
    """An untrained network by its name; or, given an `encoder`, a new head on that."""
    if network not in NETWORKS:
        raise InputError(f"--network {network} is unknown; use one of {', '.join(NETWORKS)}.")
    if encoder_mode not in ENCODER_MODES:
        raise InputError(f"--encoder_mode is probe or finetune, not '{encoder_mode}'.")
    backbone: nn.Module
    if encoder is not None:
        try:
            backbone = EncoderBackbone(_encoder(encoder), channels, encoder_mode == "probe")
        except ValueError as error:
            raise InputError(
                f"--encoder {encoder} {error}; wrap it in a module that does."
            ) from error
        width = backbone.width
    elif network == "compact":
        # A table settles auto. Without one, as in monai.bundle.load, the weights are the shipped.
        backbone = SlabBackbone(channels, centred=region in ("lesion", "auto"))
        width = backbone.width
    else:
        backbone, width = _PUBLISHED[network](channels)
    return PooledClassifier(backbone, width, classes)


def input_formats(
    chosen: ChooseChannelsd, materials: Sequence[str], size: Sequence[int]
) -> dict[str, dict[str, Any]]:
    """The network's input, as ``metadata.json`` describes it."""
    sect = ["-1000 to 1000 HU", "-160 to 240 HU"]
    mdi = [f"the fraction of {materials[index]}" for index in chosen.kept]
    kinds = {"sect": sect, "mdi": mdi, "both": sect + mdi, "extent": ["inside the scan"]}
    names = kinds[chosen.images]
    in_lungs = [f"{name}, in the lungs" for name in names] * chosen.lungs
    return {"image": {"channel_def": names + in_lungs, "spatial_shape": list(size)}}


def starting_point(
    network: PooledClassifier, weights: str | Path | None, device: str | torch.device
) -> nn.Module:
    """The network to train. Given weights for another number of classes, its head starts anew."""
    if weights is not None:
        state, head = dict(read_weights(weights)), network.head.state_dict(prefix="head.")
        if "head.bias" in state and state["head.bias"].shape != head["head.bias"].shape:
            state |= head
        try:
            network.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(
                f"{weights} does not fit this network; give the --network, --images and --basis "
                "with which it was trained."
            ) from error
    return network.to(device)


def _encoder(name: str | Path) -> nn.Module:
    """A TorchScript file, or a Hugging Face model by its folder or its name on the hub."""
    path = Path(name)
    if path.is_file() or path.suffix in (".pt", ".pth", ".ts"):
        with reading(path, "TorchScript, which torch.jit.save writes"), path.open("rb") as file:
            return torch.jit.load(file, map_location="cpu")
    try:
        from transformers import AutoModel
    except ImportError:
        raise InputError(
            f"--encoder {name} is no file; for a Hugging Face model, run: pip install transformers"
        ) from None
    with reading(path, "a Hugging Face model"):
        return AutoModel.from_pretrained(path.as_posix(), trust_remote_code=False)
