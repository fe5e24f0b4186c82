"""The processes of one ``torchrun``. Without it there is one, and it is the first."""

import atexit
import os
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

# A rank may wait for another's whole share of a cohort. If one dies, torchrun ends the rest.
_PATIENCE = timedelta(days=30)


def join() -> None:
    """Meet the other processes, and take this one's GPU."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or _is_joined():
        return
    backend = "gloo"
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    atexit.register(distributed.destroy_process_group)


def count() -> int:
    return distributed.get_world_size() if _is_joined() else 1


def index() -> int:
    return distributed.get_rank() if _is_joined() else 0


def is_first() -> bool:
    """Whether this is the rank that writes what only one may write."""
    return index() == 0


def gathered[Value](value: Value) -> list[Value]:
    """Every rank's value, in the order of the ranks. All must call this, and wait for the last."""
    values: list[Any] = [value] * count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def agreed[Value](value: Value) -> Value:
    """The first rank's value."""
    return gathered(value)[0]


def wait() -> None:
    """Until every rank has come here."""
    gathered(None)


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
