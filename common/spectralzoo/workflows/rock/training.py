"""What a mineral network trains on, and the HRNet that its loss needs first."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import IterableDataset

from spectralzoo.io.errors import InputError
from spectralzoo.networks.minerals.hrnet import HRNet
from spectralzoo.networks.minerals.inversion import Inversion
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.physics.minerals import BinBasis
from spectralzoo.simulation.rock.examples import (
    TRAINING_MIX,
    Example,
    LabelledExamples,
    VariedExamples,
    as_scanned,
)
from spectralzoo.workflows.rock.labelled import labelled_slices
from spectralzoo.workflows.rock.method import Method
from spectralzoo.workflows.rock.simulated import SimulatedScans
from spectralzoo.workflows.training.optimizer import descend
from spectralzoo.workflows.training.run import starting_point

MOST_VALIDATION_SLICES = 16
_HRNET_PATCHES, _HRNET_BATCH, _HRNET_RATE = 64, 4, 0.01


@dataclass(frozen=True)
class RockData:
    """An endless stream of patches to train on, and whole slices to validate on."""

    training: IterableDataset[Example]
    validation: Sequence[Example]


def rock_data(
    core: str | Path | None,
    labels: str | Path | None,
    simulated: SimulatedScans,
    scans: int,
    patch_size: int,
    seed: int,
) -> RockData:
    """A user's labelled core, whose last fifth validates, or else so many simulated scans."""
    basis = simulated.basis
    if core is None and labels is None:
        stream = VariedExamples(simulated("training", TRAINING_MIX, scans), basis, patch_size, seed)
        held_out = simulated("validation", TRAINING_MIX, min(scans, MOST_VALIDATION_SLICES))
        return RockData(stream, [as_scanned(scan) for scan in held_out])
    slices = labelled_slices(core, labels, Method("network", basis))
    if len(slices) < 2:
        raise InputError(f"{core}: has one slice; training needs another to validate on.")
    split = int(0.8 * len(slices))
    stream_of_own = LabelledExamples(slices[:split], patch_size, seed)
    return RockData(stream_of_own, slices[split:][-MOST_VALIDATION_SLICES:])


def starting_network(
    network: nn.Module, weights: str | Path | None, device: str | torch.device
) -> nn.Module:
    """The network on its device. Weights to start from may be of another scanner's grey values."""
    scale = {name: network.get_buffer(name).to(device, copy=True) for name in ("void", "contrast")}
    starting_point(network, weights, device).load_state_dict(scale, strict=False)
    return network


def self_supervised_hrnet(
    stream: IterableDataset[Example],
    basis: BinBasis,
    steps: int,
    device: str | torch.device,
    precision: str,
) -> HRNet:
    """An HRNet that has learnt to give back the images' least-squares maps. It sees no label."""
    images = torch.stack([example["image"] for example in islice(stream, _HRNET_PATCHES)])
    maps = Inversion(basis)(images).to(device)
    hrnet = HRNet(len(basis.materials)).to(device)

    def loss() -> Tensor:
        batch = maps[torch.randint(len(maps), (_HRNET_BATCH,))]
        with mixed_precision(device, precision):
            restored = hrnet(batch)
        return functional.huber_loss(restored.float(), batch)

    descend(hrnet, (loss() for _ in range(steps)), steps, _HRNET_RATE)
    return hrnet
