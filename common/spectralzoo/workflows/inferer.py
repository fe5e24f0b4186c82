"""Load a network's weights, and call it in the fastest precision that the device has."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from spectralzoo.io.errors import InputError
from spectralzoo.networks.precision import mixed_precision

_ADVICE = "give --weights a models/model.pt of this bundle."


def read_weights(weights: str | Path) -> dict[str, Tensor]:
    """A bare state dict, saved on any device."""
    if not Path(weights).is_file():
        raise InputError(f"{weights}: there is no such file of weights; {_ADVICE}")
    try:
        return dict(torch.load(weights, map_location="cpu", weights_only=True).items())
    except (AttributeError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"{weights} does not hold weights; {_ADVICE}") from error


def load_weights(
    network: nn.Module, weights: str | Path, device: str | torch.device, prefix: str = ""
) -> nn.Module:
    """Fill a network from a file, and move it to `device`.

    With a `prefix`, only that part of the state dict is taken.
    """
    state = read_weights(weights)
    try:
        part = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
        network.load_state_dict(part)
    except (AttributeError, RuntimeError, TypeError) as error:
        kind = type(network).__name__
        raise InputError(f"{weights} does not hold weights that fit {kind}; {_ADVICE}") from error
    return network.to(device)


class MixedPrecisionInferer(Inferer):
    """Calls the network once, under autocast, and returns float32.

    Args:
        precision: ``fp32``, ``bf16``, or ``auto``: bf16 where the device has it.
    """

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(
        self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        if not inputs.numel():  # See `monai_label.SkipNetworkd`.
            return inputs
        with mixed_precision(inputs.device, self.precision):
            return network(inputs, *args, **kwargs).float()
