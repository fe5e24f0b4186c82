"""Choose the arithmetic in which a network runs."""

from typing import Any

import torch
from torch import Tensor


def has_bf16(device: torch.device) -> bool:
    """Whether the device multiplies bf16 natively; emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device | str, precision: str = "auto") -> torch.autocast:
    """A context for ``fp32``, ``bf16``, or ``auto``: bf16 where the device has it.

    The networks keep CT numbers and fractions in fp32 under any of them.
    """
    if precision not in ("auto", "fp32", "bf16"):
        raise ValueError(f"precision must be auto, fp32 or bf16, got {precision!r}")
    device = torch.device(device)
    enabled = precision == "bf16" or (precision == "auto" and has_bf16(device))
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=enabled)


class FullPrecision:
    """A context that suspends mixed precision on a tensor's device, if `wanted`.

    Unlike ``torch.autocast`` with a device that varies, it can be exported as TorchScript.
    """

    def __init__(self, tensor: Tensor, wanted: bool = True) -> None:
        self.device, self.wanted = tensor.device.type, wanted
        self.was_mixed = False

    def __enter__(self) -> None:
        if not torch.jit.is_scripting():
            self.was_mixed = torch.is_autocast_enabled(self.device)
            torch.set_autocast_enabled(self.device, self.was_mixed and not self.wanted)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if not torch.jit.is_scripting():
            torch.set_autocast_enabled(self.device, self.was_mixed)
