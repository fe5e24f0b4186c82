"""Let each rank train the same network on batches of its own."""

from typing import Any

import numpy as np
import torch
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from spectralzoo.simulation.stream import Stream
from spectralzoo.workflows import ranks


def take_own_batches(trainer: SupervisedTrainer) -> None:
    """Pass over the batches of the other ranks, and those of the steps that are done."""
    first = trainer.state.iteration * ranks.count() + ranks.index()
    loader = trainer.data_loader
    if isinstance(loader, DataLoader) and isinstance(loader.dataset, Stream):
        loader.dataset.take_batches(first, ranks.count(), loader.batch_size or 1)
    if first:  # Shuffling and augmentation draw on torch's generator.
        torch.manual_seed(np.random.default_rng([torch.initial_seed(), first]).integers(2**63))


def average_gradients(trainer: SupervisedTrainer) -> None:
    """Put the trainer's forward pass under `DistributedDataParallel`, given several ranks."""
    if ranks.count() > 1:
        trainer.inferer = _ParallelInferer(_Forward(trainer.inferer, trainer.network))


def take_first_ranks_buffers(network: nn.Module) -> None:
    """Each rank's batch normalisation has seen another last batch."""
    if ranks.count() > 1:
        for buffer in network.buffers():
            distributed.broadcast(buffer, 0)


class _Forward(nn.Module):
    """An inferer may call any method of the network, and DDP sees only ``forward``."""

    def __init__(self, inferer: Inferer, network: nn.Module) -> None:
        super().__init__()
        self.inferer, self.network = inferer, network

    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.inferer(inputs, self.network, *args, **kwargs)


class _ParallelInferer(Inferer):
    def __init__(self, forward: _Forward) -> None:
        self.forward = DistributedDataParallel(forward, find_unused_parameters=True)

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        return self.forward(inputs, *args, **kwargs)
