"""A user's core with its labels, as examples to train or score on."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from spectralzoo.io.cores import Core, open_core
from spectralzoo.io.errors import InputError
from spectralzoo.io.geometry import Voxels
from spectralzoo.io.stacks import Stack, entries, is_stack_file, open_stack, planes_together
from spectralzoo.simulation.rock.examples import Example
from spectralzoo.transforms.rock import RescaleBinsd
from spectralzoo.workflows.rock.method import Method

MOST_PIXELS = 128 * 512 * 512
"""From a larger core, evenly spaced slices are taken."""

logger = logging.getLogger(__name__)


def labelled_slices(
    folder: str | Path | None, labels: str | Path | None, method: Method
) -> list[Example]:
    """Read a core and its `labels`.

    Those are one stack of whole numbers, which count the maps from 0 for pore, or a folder with a
    stack of fractions named after each material.
    """
    if folder is None or labels is None:
        raise InputError("--input and --labels go together: a core, and the truth for it.")
    core = open_core(Path(folder), exclude=Path(labels))
    method.inspect(core)
    indices = core.spread(max(MOST_PIXELS // (core.shape[1] * core.shape[2]), 2))
    truths = _fractions(Path(labels), method.maps.materials, core, indices)
    rescale = RescaleBinsd(method.scale)
    return [
        {
            "image": rescale({"image": torch.from_numpy(image)})["image"],
            "fractions": torch.from_numpy(fractions),
        }
        for image, fractions in zip(core.slices(indices), truths, strict=True)
    ]


def _fractions(
    path: Path, materials: Sequence[str], core: Core, indices: Sequence[int]
) -> Iterator[Voxels]:
    listed = filter(is_stack_file, entries(path)) if path.is_dir() else ()
    files = {file.name.partition(".")[0].casefold(): file for file in listed}
    if files.keys() & set(materials):
        if missing := [name for name in materials if name not in files]:
            raise InputError(f"{path}: has no stack for {', '.join(missing)}; add one for each.")
        stacks = [_on_grid(files[name], core) for name in materials]
        for fractions in planes_together(stacks, indices):
            if fractions.min() < -0.01 or np.abs(fractions.sum(axis=0) - 1).max() > 0.01:
                raise InputError(f"{path}: the maps do not sum to 1; give volume fractions.")
            yield fractions
        return
    legend = ", ".join(f"{label} for {name}" for label, name in enumerate(materials))
    logger.info("Labels: %s", legend)
    for plane in _on_grid(path, core).planes(indices):
        fractions = plane == np.arange(len(materials))[:, None, None]
        if (unknown := plane[~fractions.any(axis=0)]).size:
            raise InputError(f"{path}: holds the label {unknown[0]:g}; use {legend}.")
        yield fractions.astype(np.float32)


def _on_grid(path: Path, core: Core) -> Stack:
    stack = open_stack(path)
    if stack.shape != core.shape:
        raise InputError(
            f"{path}: has shape {stack.shape}, but the bins have {core.shape}; "
            "give labels on the scan's own grid."
        )
    return stack
