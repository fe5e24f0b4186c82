"""The model that ``--network`` and ``--ct_model`` name, with its inputs, loss and place in a study.

One of the two alone is a model of that input. Both together are their residual fusion.
"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.losses import ranking
from spectralzoo.networks.classifiers.pooling import PooledClassifier
from spectralzoo.networks.rawdata.backbones import BACKBONES, PRESETS
from spectralzoo.networks.rawdata.ct_models import CT_MODELS
from spectralzoo.networks.rawdata.fusion import ResidualFusion
from spectralzoo.transforms.sinograms import PrepareInputsd
from spectralzoo.workflows.classification.study import Arm
from spectralzoo.workflows.inferer import load_weights
from spectralzoo.workflows.rawdata.reader import RawDataReader

Loss = Callable[[Tensor, Tensor], Tensor]

_CT_LOSSES: dict[str, Loss] = {
    "ctm1": ranking.auc_loss,
    "ctm2": ranking.focal_loss,
    "ctm3": ranking.margin_ranking_loss,
}


def classifier(
    network: str | None, ct_model: str | None, preset: str, classes: int, inputs: PrepareInputsd
) -> nn.Module:
    """The untrained model."""
    _check("preset", preset, PRESETS)
    on_ct = None
    if ct_model is not None:
        _check("ct_model", ct_model, CT_MODELS)
        on_ct = CT_MODELS[ct_model](inputs.ct_channels, classes, preset)
        if network is None:
            return on_ct
    _check("network", network, BACKBONES)
    backbone, width = BACKBONES[str(network)](inputs.raw_channels, preset)
    if on_ct is None:
        return PooledClassifier(backbone, width, classes)
    return ResidualFusion(backbone, width, classes, on_ct)


def input_keys(network: str | None, ct_model: str | None) -> list[str]:
    """The tensors of an example that the model takes, in order."""
    return ["raw"] * (network is not None) + ["cube", "whole"] * (ct_model is not None)


def input_formats(
    network: str | None, ct_model: str | None, reader: RawDataReader, inputs: PrepareInputsd
) -> dict[str, dict[str, Any]]:
    """Those tensors as ``metadata.json`` describes them, where the first is called ``image``."""
    window, count = reader.window, inputs.raw_channels
    raw = ["the reduced line integrals (row, view, channel)"]
    if inputs.following:
        text = "the ramp-filtered window (row, view, channel), smoothed along the views"
        raw = [f"{text}: level {n + 1} of {count}" for n in range(count)]
    on_raw = {"format": "sinogram", "spatial_shape": [window.rows, window.views, window.channels]}
    on_ct = {"format": "magnitude", "spatial_shape": [reader.ct_size] * 3}
    formats: dict[str, dict[str, Any]] = {
        "raw": {**on_raw, "channel_def": raw},
        "cube": {**on_ct, "channel_def": ["-1000 to 1000 HU about the lesion"]},
        "whole": {**on_ct, "channel_def": ["-1000 to 1000 HU of the whole scan"]},
    }
    first, *others = input_keys(network, ct_model)
    return {"image": formats[first], **{key: formats[key] for key in others}}


def loss_function(network: str | None, ct_model: str | None) -> Loss:
    """A CT model's own loss; cross-entropy for all else, fusions included."""
    entropy = nn.CrossEntropyLoss(label_smoothing=0.05)
    return _CT_LOSSES.get(str(ct_model), entropy) if network is None else entropy


def starting_point(
    model: nn.Module,
    weights: str | Path | None,
    ct_weights: str | Path | None,
    device: str | torch.device,
) -> nn.Module:
    """The model to train. A fusion never starts from an untrained CT model."""
    if weights is not None:
        load_weights(model, weights, device)
    if isinstance(model, ResidualFusion) and ct_weights is not None:
        load_weights(model.ct_model, ct_weights, device)
    elif isinstance(model, ResidualFusion) and weights is None:
        raise InputError(
            "A fusion corrects a trained CT model: train that first, with --network None, and give "
            "its model.pt as --ct_weights; or run study.json, which does both."
        )
    elif ct_weights is not None:
        raise InputError("--ct_weights is for a fusion; give both a --network and a --ct_model.")
    return model.to(device)


def check_folds(ct_weights: str | Path | None, folds: int) -> None:
    """Refuse to cross-validate on top of one CT model, which has seen most folds' test cases."""
    if ct_weights is not None and folds != 1:
        raise InputError(
            "--folds needs a CT model for each fold, not --ct_weights; run study.json."
        )


def study_arms(network: object, ct_model: object) -> list[Arm]:
    """Each CT model, its fusion with each network, and each network on raw data alone."""
    networks, ct_models = listed(network), listed(ct_model)
    if not (networks and ct_models):
        raise InputError("A study needs at least one --network and one --ct_model.")
    for name in networks:
        _check("network", name, BACKBONES)
    arms = []
    for ct in ct_models:
        _check("ct_model", ct, CT_MODELS)
        arms.append(Arm(ct, {"network": None, "ct_model": ct}))
        arms += [
            Arm(f"{ct}_{name}", {"network": name, "ct_model": ct}, ct, {"ct_weights": ct})
            for name in networks
        ]
    return arms + [Arm(name, {"network": name, "ct_model": None}) for name in networks]


def _check(flag: str, value: object, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise InputError(f"--{flag} {value} is unknown; use one of {', '.join(choices)}.")
