"""An optimiser that gets the most from few steps, which is all that a CPU can afford."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for weight matrices and convolutions, and AdamW for the rest.

    ``torch.optim.Muon`` takes neither convolutions nor the remaining parameters. Updates are scaled
    to AdamW's size, so one learning rate serves both.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.02) -> None:
        params = [parameter for parameter in params if parameter.requires_grad]
        groups = [
            {"params": [p for p in params if _is_matrix(p)], "weight_decay": weight_decay},
            {"params": [p for p in params if not _is_matrix(p)], "weight_decay": 0.0},
        ]
        super().__init__(groups, lr=lr, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the matrices and clear their gradients, so that AdamW passes them by."""
        matrices = self.param_groups[0]
        for weight in matrices["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            state.setdefault("step", torch.zeros(()))  # AdamW loads no state that lacks one.
            momentum = state.setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.07)
            update = _orthogonalised(weight.grad.lerp(momentum, 0.93).flatten(1))
            weight.mul_(1 - matrices["lr"] * matrices["weight_decay"])
            weight.sub_(
                update.reshape(weight.shape), alpha=0.2 * matrices["lr"] * max(update.shape) ** 0.5
            )
            weight.grad = None
        return super().step(closure)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim in (2, 4, 5) and min(len(parameter), parameter[0].numel()) >= 12


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def learning_rate_factor(progress: float) -> float:
    """A short warm-up, a plateau and a long linear decay, for progress from 0 to 1."""
    return max(min(0.1 + progress / 0.02, 1.0, (1 - progress) / 0.7), 0.0)


def cosine_factor(progress: float) -> float:
    """The MMDX paper's cosine annealing, down to a hundredth."""
    return 0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2
