"""The nearest volume fractions to any numbers."""

import torch
from torch import Tensor


def project_to_simplex(values: Tensor, ease: Tensor | None = None) -> Tensor:
    """The nearest point that is not negative and sums to 1 along axis 1 (Michelot's method).

    Each round drops at least one material, and none needs a sort.

    Args:
        ease: The inverse of each material's weight in the squared distance, shaped to broadcast.
    """
    ease = values.new_ones(()) if ease is None else ease
    nearest, kept = values, torch.ones_like(values)
    for _ in range(values.shape[1]):
        surplus = (values * kept).sum(dim=1, keepdim=True) - 1
        nearest = (values - ease * surplus / (ease * kept).sum(dim=1, keepdim=True)).relu()
        kept = nearest.detach().sign()
    return nearest
