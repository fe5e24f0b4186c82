"""Supervision of what anatomy says about a pixel, which simulated examples know."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional


def context_loss(logits: Tensor, example: Mapping[str, Tensor]) -> Tensor:
    """Cross-entropy of the first channels of ``context``: skeleton, contrast, fatty.

    Each counts where its answer changes the maps. Squared error in HU alone would be ruled by
    cortex, and could be low with every vertebra wrong.
    """
    hu = example["clean_pair"].mean(dim=1, keepdim=True)
    skeleton = example["context"][:, :1]
    excess = ((hu - 55) / 50).clamp(0, 1)
    is_body = (hu > -900).float()
    weights = torch.cat(
        [
            (0.03 * is_body + torch.maximum(excess, skeleton)) * example["certainty"],
            0.3 * excess * (1 - skeleton) * example["certainty"],
            0.05 * is_body * (hu < 30),
        ],
        dim=1,
    )
    channels = logits.shape[1]
    return 10 * functional.binary_cross_entropy_with_logits(
        logits.float(), example["context"][:, :channels], weights[:, :channels]
    )
