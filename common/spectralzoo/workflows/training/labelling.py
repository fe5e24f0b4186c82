"""Label the skeleton in real slices, with no outside model.

Rules label what they are sure of, which is most of an unenhanced slice and little of an enhanced
one. A small U-Net learns from that, with enhancement painted on, and fills in the rest. It then
learns again from the completed labels. The result is model-labelled.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from monai.networks.nets import DynUNet
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader
from tqdm import tqdm

from spectralzoo.losses.context import context_loss
from spectralzoo.networks.layers import use_channels_last
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.networks.windows import WINDOW_COUNT, hu_windows
from spectralzoo.physics.bases import load_basis
from spectralzoo.simulation.anatomy import Anatomy
from spectralzoo.simulation.examples import GeneratorExamples
from spectralzoo.workflows.training.optimizer import descend

PIXEL_MM = 2.0
ROUND_SHARES = (0.55, 0.45)
ZOOMS = (0.85, 1.0, 1.2)


def complete_labels(
    slices: Sequence[Anatomy], held_out: Sequence[bool], steps: int, device: torch.device
) -> list[Anatomy]:
    """Complete the rules' labels. Held-out slices are labelled, but teach the labeller nothing."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        labeller = DynUNet(
            spatial_dims=2,
            in_channels=WINDOW_COUNT,
            out_channels=1,
            kernel_size=[3] * 5,
            strides=[1, 2, 2, 2, 2],
            upsample_kernel_size=[2] * 4,
            filters=[16, 32, 48, 64, 96],
            norm_name="batch",
            act_name="relu",
        ).to(device)
    use_channels_last(labeller)
    labelled = list(slices)
    for seed, share in enumerate(ROUND_SHARES):
        teaching = [anatomy for anatomy, held in zip(labelled, held_out, strict=True) if not held]
        examples = GeneratorExamples(
            teaching, [], load_basis(), size=112, seed=seed, pixel_mm=PIXEL_MM
        )
        _fit(labeller, examples, max(round(share * steps), 1), device)
        labelled = [
            _merged(anatomy, _skeleton_probability(labeller, anatomy, device))
            for anatomy in tqdm(slices, desc="Labelling", unit="slice")
        ]
    return labelled


def _fit(
    labeller: nn.Module, examples: GeneratorExamples, steps: int, device: torch.device
) -> None:
    def loss(batch: dict[str, Tensor]) -> Tensor:
        batch = {key: value.to(device) for key, value in batch.items()}
        return context_loss(_logits(labeller, batch["scan"]), batch)

    batches = islice(DataLoader(examples, batch_size=10), steps)
    shown = tqdm(batches, total=steps, desc="Training the labeller", unit="step")
    descend(labeller, map(loss, shown), steps, learning_rate=5e-3)


def _logits(labeller: nn.Module, hu: Tensor) -> Tensor:
    with mixed_precision(hu.device):
        return labeller(hu_windows(hu).contiguous(memory_format=torch.channels_last)).float()


@torch.no_grad()
def _skeleton_probability(labeller: nn.Module, anatomy: Anatomy, device: torch.device) -> Tensor:
    """The mean over mirrored and zoomed copies, so that a fluke shows as doubt."""
    labeller.eval()
    shape = anatomy.hu.shape[2:]
    votes = []
    for zoom in ZOOMS:
        scale = zoom * anatomy.pixel_mm / PIXEL_MM
        size = [16 * max(round(length * scale / 16), 1) for length in shape]
        hu = functional.interpolate(anatomy.hu, size, mode="bilinear", antialias=True).to(device)
        direct, mirrored = _logits(labeller, torch.cat([hu, hu.flip(3)])).sigmoid().split(1)
        votes.append(
            functional.interpolate((direct + mirrored.flip(3)) / 2, shape, mode="bilinear")
        )
    return torch.stack(votes).mean(dim=0).cpu()


def _merged(rules: Anatomy, probability: Tensor) -> Anatomy:
    """The labeller's answer, doubted where it hesitates or contradicts a sure rule."""
    # Air is hardly in the loss, so the labeller's answer there means nothing.
    probability = probability * (rules.hu > -700)
    is_bone = probability > 0.5
    agrees = is_bone == (rules.skeleton > 0.5)
    confidence = (probability - 0.5).abs()
    certain = torch.where(rules.certainty > 0.5, agrees, confidence > 0.25)
    skeleton = is_bone.float()
    return replace(
        rules, skeleton=skeleton, certainty=certain.float(), organs=rules.organs * (1 - skeleton)
    )
