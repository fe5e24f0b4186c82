"""Hand batches of examples to MONAI's engines. The whole example is the engine's label."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import torch
from monai.engines import PrepareBatch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader

from spectralzoo.networks.precision import mixed_precision
from spectralzoo.simulation.stream import Stream
from spectralzoo.workflows.inferer import MixedPrecisionInferer

_MOST_WORKERS = 8


def stream_loader(
    dataset: Stream, batch_size: int, workers: int | None, device: str | torch.device
) -> DataLoader[dict[str, Tensor]]:
    """Batches that other processes make while the network trains.

    Args:
        workers: The number of those processes. By default there is one beside a CPU's training,
            and an accelerator gets the spare cores.
    """
    if workers is None:
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 1 if torch.device(device).type == "cpu" else min(cores - 1, _MOST_WORKERS)
    # Only a fork shares the slices in memory, and only on Linux is it safe.
    if workers < 1 or dataset.follows_network or sys.platform != "linux":
        return DataLoader(dataset, batch_size)
    return DataLoader(dataset, batch_size, num_workers=workers, multiprocessing_context="fork")


class PrepareExamples(PrepareBatch):
    """Feed a network an example's `key`; a ``scan`` comes with its voltage and pixel size.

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
        batch = {
            key: value.to(device, non_blocking=non_blocking) for key, value in batchdata.items()
        }
        if self.key != "scan":
            return batch[self.key], batch, (), self.options
        pixel_mm = float(batchdata["pixel_mm"][0])
        return batch["scan"], batch, (batch["low_weight"], (pixel_mm, pixel_mm)), self.options


class EstimateInferer(MixedPrecisionInferer):
    """Calls the generator's ``estimate``, whose context the loss needs beside the pair."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        with mixed_precision(inputs.device, self.precision):
            return network.estimate(inputs, *args, **kwargs)
