"""Draw every method's maps of one test slice, as the MMDX paper does."""

from collections.abc import Sequence
from pathlib import Path

import torch

from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.networks.decomposition import Decomposition
from spectralzoo.physics.bases import Basis
from spectralzoo.reports.comparison import save_comparison
from spectralzoo.simulation.examples import Example
from spectralzoo.workflows.decomposer import METHODS, is_trained_for, with_method
from spectralzoo.workflows.store import OutputStore

FIGURE = "comparison.png"


def compared_methods(flag: str | Sequence[str] | None) -> list[str]:
    """The value of ``--compare``."""
    methods = listed(flag)
    for method in methods:
        if method not in METHODS:
            raise InputError(f"--compare {method} is unknown; use any of {', '.join(METHODS)}.")
    return methods


@torch.no_grad()
def draw_comparison(
    examples: Sequence[Example],
    network: Decomposition,
    weights: str | Path,
    basis: Basis,
    methods: Sequence[str],
    output_dir: str | Path,
) -> Path | None:
    """Write ``comparison.png`` for the first example; MMDX is in it where it has weights."""
    if not methods:
        return None
    example, pair_hu = examples[0], torch.from_numpy(basis.pair_hu).float()
    maps = {}
    for method in methods:
        if method != "mmdx" or is_trained_for(weights, basis):
            decompose = with_method(network, weights, basis, method, "cpu").eval()
            maps[method] = decompose(example["pair"][None], pair_hu=pair_hu)[0].numpy()
    with OutputStore(Path(output_dir)).publish(FIGURE) as path:
        save_comparison(path, basis.materials, example["fractions"].numpy(), maps)
    return Path(output_dir, FIGURE)
