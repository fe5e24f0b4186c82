"""Choose the arithmetic in which a network runs."""

import torch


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
