"""Maps that follow from the images and their fractions: iodine, and images at other energies.

Each is a weighted sum of the images and the fractions, so what the basis cannot explain stays in
it. Weights have the shape (images + materials,).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spectralzoo.physics.bases import Basis, load_basis
from spectralzoo.physics.energies import Energy
from spectralzoo.physics.materials import WATER

Weights = NDArray[np.float64]

NON_CONTRAST_ENERGY = Energy(70, monoenergetic=True)


def iodine_weights(basis: Basis, images: int) -> Weights:
    """Iodine, in mg/mL."""
    return np.concatenate([np.zeros(images), _iodine_mg_ml(basis)])


def non_contrast_weights(basis: Basis, values: Weights, energies: Sequence[Energy]) -> Weights:
    """HU without the iodine: at 70 keV from a pair, and at its own energy from one image.

    Args:
        values: The materials in the images, (materials, images).
    """
    blend = np.ones(1) if values.shape[1] == 1 else _blend(energies, NON_CONTRAST_ENERGY)
    return _without_iodine(basis, values, blend)


def monoenergetic_weights(
    basis: Basis, values: Weights, energies: Sequence[Energy], target: Energy
) -> Weights:
    """HU at one energy; the arguments are those of `non_contrast_weights`."""
    if values.shape[1] == 1:
        return np.concatenate([[1], basis.hu(target.spectrum) - values[:, 0]])
    iodine_hu = target.spectrum.hu(WATER.with_solute("I", 1))
    native = _without_iodine(basis, values, _blend(energies, target))
    return native + iodine_hu * iodine_weights(basis, images=2)


def _blend(energies: Sequence[Energy], target: Energy) -> Weights:
    """The mixture of a pair that is exact for water and bone, and so for all light elements."""
    bone = load_basis().composition["bone"]
    low, high, wanted = (energy.spectrum.hu(bone) for energy in (*energies, target))
    return np.array([wanted - high, low - wanted]) / (low - high)


def _without_iodine(basis: Basis, values: Weights, blend: Weights) -> Weights:
    levels, has_iodine = values @ blend, _iodine_mg_ml(basis) > 0
    host = min(levels[~has_iodine], key=abs)
    return np.concatenate([blend, (host - levels) * has_iodine])


def _iodine_mg_ml(basis: Basis) -> Weights:
    return np.array([basis.iodine_mg_ml.get(name, 0.0) for name in basis.materials])
