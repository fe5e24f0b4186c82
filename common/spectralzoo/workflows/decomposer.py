"""Put a decomposition together: the weights that suit a basis, and the method asked for."""

from pathlib import Path

import torch
from torch import Tensor, nn

from spectralzoo.io.basis_file import open_basis
from spectralzoo.io.errors import InputError
from spectralzoo.networks.baselines import BASELINES
from spectralzoo.networks.decomposition import Decomposition
from spectralzoo.networks.generator import DectGenerator
from spectralzoo.networks.mmdx import MMDX, materials_id
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.networks.rescanned import Rescanned
from spectralzoo.physics.bases import Basis, load_basis
from spectralzoo.physics.energies import Energy
from spectralzoo.physics.inversion import spans_plane
from spectralzoo.transforms.energies import ResolveEnergiesd
from spectralzoo.transforms.fractions import MatchScand
from spectralzoo.workflows.inferer import load_weights, read_weights

METHODS = ("mmdx", *BASELINES)
RESCANS = 3


def patient_basis(name: str | Path) -> Basis:
    """The basis that ``--basis`` names, if two energies can tell its materials apart."""
    basis = open_basis(name)
    if 0 < len(basis.measured) < len(basis.materials) and not basis.energies:
        raise InputError(f"{name}: mixes values and compositions; add the values' energies.")
    try:
        is_usable = basis.pair_hu.shape[1] == 2 and spans_plane(basis.pair_hu)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from error
    if not is_usable:
        raise InputError(
            f"{name}: needs two values a material, and three materials that are not on one line."
        )
    return basis


def bundle_weights(bundle_root: str | Path, basis: Basis) -> Path:
    """The bundle's file of weights for a basis; with none, the main one, for its generator."""
    main = Path(bundle_root, "models", "model.pt")
    others = sorted(main.parent.glob("*/model.pt"))
    return next((path for path in (main, *others) if is_trained_for(path, basis)), main)


def is_trained_for(weights: str | Path, basis: Basis) -> bool:
    """Whether a file's MMDX was trained on the materials of this basis, at whatever values."""
    return bool(read_weights(weights).get("decomposer.materials_id") == materials_id(basis))


def with_method(
    network: Decomposition,
    weights: str | Path,
    basis: Basis,
    method: str,
    device: str | torch.device,
    rescans: int | None = None,
) -> nn.Module:
    """The trained network, or its generator in front of a baseline."""
    if method == "mmdx":
        _check_trained(weights, basis)
        load_weights(network, weights, device)
        mmdx = network.decomposer
        assert isinstance(mmdx, MMDX)
        if mmdx.corrector is not None and not mmdx.corrector.is_trained:
            if rescans:
                raise InputError(f"{weights} has not learnt to rescan; leave --rescans out.")
            rescans = 0
        return Decomposition(with_rescans(mmdx, rescans), network.generator)
    if rescans:
        raise InputError(f"--rescans is a part of mmdx, and not of --method {method}.")
    if network.generator is not None:
        load_weights(network.generator, weights, device, prefix="generator.")
    return Decomposition(BASELINES[method](basis), network.generator)


def with_rescans(decomposer: MMDX, rescans: int | None) -> nn.Module:
    """For the breast phantom, the decomposer with so many rescans; otherwise itself."""
    if decomposer.corrector is not None:
        return Rescanned(decomposer, RESCANS if rescans is None else rescans)
    if rescans:
        raise InputError("--rescans needs a known scanner, which only --basis breast has.")
    return decomposer


def starting_point(
    network: Decomposition,
    basis: Basis,
    weights: str | Path | None,
    generator_weights: str | Path | None,
    shipped: str | Path,
    device: str | torch.device,
) -> nn.Module:
    """The network to train, never with an untrained generator, which this cannot train.

    The generator is the first there is of ``generator_weights`` (a ``dect_generation`` file),
    the one in ``weights``, and the one in ``shipped``.
    """
    if weights is not None:
        _check_trained(weights, basis)
        load_weights(network, weights, device)
    if network.generator is not None:
        if generator_weights is not None:
            load_weights(network.generator, generator_weights, device)
        elif weights is None:
            load_weights(network.generator, shipped, device, prefix="generator.")
        # A basis that was fitted to a user's scanner would put the pairs off the decomposer's.
        nn.init.zeros_(network.generator.basis_shift)
    return network.to(device)


class MaterialMapper:
    """Fractions of single-energy slices in memory, as ``inference`` makes them.

    Args:
        weights: ``mmdx_decomposition``'s file.
        basis: A name or a file. If the weights are for another, `method` is direct inversion.
    """

    def __init__(
        self, weights: str | Path, basis: str | Path = "routine", device: str | torch.device = "cpu"
    ) -> None:
        self.basis, self.device = patient_basis(basis), torch.device(device)
        self.materials = self.basis.materials
        self.method = "mmdx" if is_trained_for(weights, self.basis) else "inversion"
        network = Decomposition(MMDX(self.basis), DectGenerator(load_basis()))
        self._network = with_method(network, weights, self.basis, self.method, device).eval()
        self._resolve, self._match = (
            ResolveEnergiesd(self.basis),
            MatchScand(self.basis, self.method),
        )

    @torch.no_grad()
    def __call__(
        self, hu: Tensor, pixel_mm: tuple[float, float], energy: Energy | None = None
    ) -> Tensor:
        """(slices, materials, rows, columns) of axial slices (slices, 1, rows, columns)."""
        slab = self._resolve({"energies": (energy,), "source": "A scan", "notes": [], "facts": {}})
        maps = []
        for image in hu.to(self.device).split(1):
            with mixed_precision(self.device):
                found = self._network(image, slab["low_weight"], pixel_mm, slab["pair_hu"])
            maps.append(self._match({**slab, "image": image, "pred": found})["pred"].to(hu.device))
        return torch.cat(maps)


def _check_trained(weights: str | Path, basis: Basis) -> None:
    if "decomposer.materials_id" in read_weights(weights) and not is_trained_for(weights, basis):
        raise InputError(
            f"{weights} is not trained for the basis {basis.name}; use --method inversion or pwls, "
            "or train it: python -m monai.bundle run --config_file "
            f"{Path(weights).parent.with_name('configs') / 'train.json'} "
            f"--basis {basis.source or basis.name} --output_dir DIR"
        )
