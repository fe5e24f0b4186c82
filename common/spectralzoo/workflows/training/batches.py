"""Hand batches of examples to MONAI's engines. The whole example is the engine's label."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.engines import PrepareBatch
from numpy.typing import ArrayLike
from torch import Tensor

from spectralzoo.networks.precision import mixed_precision
from spectralzoo.workflows.inferer import MixedPrecisionInferer


class PrepareExamples(PrepareBatch):
    """Feed a network an example's ``pair``, or its ``scan`` with the voltage and pixel size.

    Args:
        pair_hu: The materials in the examples' pairs, (materials, 2), for a decomposition.
    """

    def __init__(self, key: str, pair_hu: ArrayLike | None = None) -> None:
        self.key = key
        self.options = {} if pair_hu is None else {"pair_hu": torch.tensor(pair_hu).float()}

    def __call__(
        self,
        batchdata: Mapping[str, Tensor],
        device: str | torch.device | None = None,
        non_blocking: bool = False,
        **kwargs: Any,
    ) -> tuple[Tensor, dict[str, Tensor], tuple[Any, ...], dict[str, Any]]:
        pixel_mm = float(batchdata["pixel_mm"][0])
        batch = {
            key: value.to(device, non_blocking=non_blocking) for key, value in batchdata.items()
        }
        extra = (batch["low_weight"], (pixel_mm, pixel_mm)) if self.key == "scan" else ()
        return batch[self.key], batch, extra, self.options


class EstimateInferer(MixedPrecisionInferer):
    """Calls the generator's ``estimate``, whose context the loss needs beside the pair."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        with mixed_precision(inputs.device, self.precision):
            return network.estimate(inputs, *args, **kwargs)
