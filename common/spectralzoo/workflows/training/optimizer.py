"""An optimiser that gets the most from few steps, which is all that a CPU can afford."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn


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
        matrices, by_shape = self.param_groups[0], defaultdict(list)
        for weight in matrices["params"]:
            if weight.grad is not None:
                by_shape[weight.flatten(1).shape].append(weight)
        # Those of one shape go together: on a GPU, each call costs more than its arithmetic.
        for shape, weights in by_shape.items():
            updates = _orthogonalised(torch.stack([self._momentum(weight) for weight in weights]))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - matrices["lr"] * matrices["weight_decay"])
                weight.sub_(
                    update.reshape(weight.shape), alpha=0.2 * matrices["lr"] * max(shape) ** 0.5
                )
                weight.grad = None
        return super().step(closure)

    def _momentum(self, weight: Tensor) -> Tensor:
        """Take in the weight's gradient, and return Nesterov's direction as a matrix."""
        assert weight.grad is not None
        if not (state := self.state[weight]):
            # AdamW loads no state that lacks a step.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.07), 0.93).flatten(1)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim in (2, 4, 5) and min(len(parameter), parameter[0].numel()) >= 12


def _orthogonalised(matrices: Tensor) -> Tensor:
    """A stack of matrices with their singular values brought near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def learning_rate_factor(progress: float) -> float:
    """A short warm-up, a plateau and a long linear decay, for progress from 0 to 1."""
    return max(min(0.1 + progress / 0.02, 1.0, (1 - progress) / 0.7), 0.0)


def cosine_factor(progress: float) -> float:
    """The MMDX paper's cosine annealing, down to a hundredth."""
    return 0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2


def descend(network: nn.Module, losses: Iterable[Tensor], steps: int, learning_rate: float) -> None:
    """Train a helper network, with no validation. `losses` computes each of `steps` when asked."""
    optimizer = Muon(network.parameters(), learning_rate)
    network.train()
    for step, loss in enumerate(losses):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * learning_rate_factor(step / steps)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
