"""Measure a piece of work in a process of its own, which starts with ``monai.bundle`` imported."""

import multiprocessing
import os
import resource
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from tests.bundles.driver import arguments


@dataclass(frozen=True)
class Measurement:
    """`network_seconds` are those in forward and backward passes, which no plumbing can save."""

    seconds: float
    network_seconds: float
    peak_gb: float


def measure(work):
    """Call `work()`. If it returns seconds, they stand for the whole call's."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["monai.bundle"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_measured, work).result()


def command(config, **flags):
    """What ``python -m monai.bundle run`` does, for a config such as ``dect_generation/train``."""
    sys.argv = ["monai.bundle", *arguments(config, **flags)]
    runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)


def _measured(work):
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(silence, stream.fileno())
    clock, start = _NetworkClock(), time.perf_counter()
    seconds = work() or time.perf_counter() - start
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Measurement(seconds, clock.seconds, max(u.ru_maxrss for u in usages) * 1024 / 1e9)


class _NetworkClock:
    def __init__(self):
        self.seconds, self._starts = 0.0, []
        register_module_forward_pre_hook(self._enter)
        register_module_forward_hook(self._leave, always_call=True)
        backward = torch.autograd.backward

        def timed_backward(*arguments, **options):
            self._enter()
            backward(*arguments, **options)
            self._leave()

        torch.autograd.backward = timed_backward

    def _enter(self, *_):
        self._starts.append(time.perf_counter())

    def _leave(self, *_):
        start = self._starts.pop()
        if not self._starts:
            self.seconds += time.perf_counter() - start
