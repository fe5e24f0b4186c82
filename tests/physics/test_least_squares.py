import numpy as np
import pytest
import torch
from scipy.optimize import nnls

from spectralzoo.physics.least_squares import ConstrainedLeastSquares, fraction_noise, noise_by_bin


@pytest.mark.parametrize(("materials", "bins"), [(2, 1), (3, 2), (4, 3), (5, 2), (5, 8)])
def test_no_mixture_is_nearer_than_the_answer(materials, bins):
    rng = np.random.default_rng(materials * bins)
    values = rng.random((materials, bins))
    values = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    images = rng.normal(0.5, 0.4, (1, bins, 5, 8))
    gain, offset = rng.uniform(1, 99, (2, bins))

    solve = ConstrainedLeastSquares(values * gain + offset)
    found = solve(torch.from_numpy(images * gain[:, None, None] + offset[:, None, None]))

    for fractions, voxel in zip(
        found[0].flatten(1).T.numpy(), images.reshape(bins, -1).T, strict=True
    ):
        best, _ = nnls(np.vstack([values.T, np.full(materials, 1e4)]), np.append(voxel, 1e4))
        assert fractions.min() >= 0
        assert fractions.sum() == pytest.approx(1, abs=1e-6)
        assert fractions @ values == pytest.approx(best @ values, abs=1e-5)


def test_the_predicted_noise_of_fractions_is_the_one_found():
    values = np.array([[0, 0], [3.7, 1.0], [8.2, 1.2]])
    noise = np.random.default_rng(0).normal(0, [0.02, 0.01], (60, 60, 2))
    images = (values.mean(axis=0) + noise).T
    found = ConstrainedLeastSquares(values)(torch.from_numpy(images)[None]).std(dim=(2, 3)).max()
    assert fraction_noise(values, noise_by_bin(images)) == pytest.approx(found.item(), rel=0.1)
    assert fraction_noise(values[:, :1], np.ones(1)) == np.inf
