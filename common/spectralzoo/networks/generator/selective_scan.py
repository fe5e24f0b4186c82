"""Mamba's selective scan in plain PyTorch, fast on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def selective_scan(
    values: Tensor, step: Tensor, rate: Tensor, into: Tensor, out_of: Tensor
) -> Tensor:
    """``h[t] = exp(step[t] rate) h[t-1] + step[t] into[t] values[t]``; ``y[t] = out_of[t] . h[t]``.

    Args:
        values: (length, ..., channels).
        step: positive, shaped like ``values`` (Mamba's delta).
        rate: negative, (states, ..., channels) (Mamba's A).
        into: (length, ..., states) (Mamba's B).
        out_of: (length, ..., states) (Mamba's C).

    Returns:
        ``y``, shaped like ``values``.
    """
    drive = step * values
    result = torch.zeros_like(values)
    # One state at a time keeps memory at the size of the input.
    for state in range(len(rate)):
        decay, driven = (step * rate[state]).exp(), drive * into[..., state, None]
        if torch.jit.is_scripting():  # TorchScript cannot hold a gradient of our own.
            hidden = _recur(decay, driven)
        else:
            hidden = _Recurrence.apply(decay, driven)
        result = torch.addcmul(result, hidden, out_of[..., state, None])
    return result


class _Recurrence(torch.autograd.Function):
    """The recurrence, with a gradient that is the same recurrence run backwards."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, drive: Tensor) -> Tensor:
        hidden = _recur(decay, drive)
        ctx.save_for_backward(decay, hidden)
        return hidden

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        decay, hidden = ctx.saved_tensors
        drive_gradient = _recur(decay.flip(0).roll(1, 0), gradient.flip(0)).flip(0)
        decay_gradient = drive_gradient * hidden.roll(1, 0)
        decay_gradient[0] = 0
        return decay_gradient, drive_gradient


def _recur(decay: Tensor, drive: Tensor) -> Tensor:
    """``h[t] = decay[t] h[t-1] + drive[t]`` along the first axis, in ``3 sqrt(length)`` steps.

    The sequence is cut into chunks that advance side by side from zero. What each chunk inherits
    from those before it is then added. Nothing is divided, so any decay is stable.
    """
    length = len(drive)
    chunk = int(math.sqrt(length))
    padding = [0, 0] * (drive.ndim - 1) + [0, -length % chunk]
    hidden = functional.pad(drive, padding).unflatten(0, (-1, chunk))
    kept = functional.pad(decay, padding).unflatten(0, (-1, chunk))
    hidden_at = [hidden.select(1, position) for position in range(chunk)]
    kept_at = [kept.select(1, position) for position in range(chunk)]
    for position in range(1, chunk):
        hidden_at[position].addcmul_(kept_at[position], hidden_at[position - 1])
        # Products that decay to subnormal numbers would slow a CPU a hundredfold.
        kept_at[position].mul_(kept_at[position - 1]).clamp_(min=1e-15)
    for index in range(1, len(hidden)):
        hidden[index].addcmul_(kept[index], hidden_at[-1][index - 1])
    return hidden.flatten(0, 1)[:length]
