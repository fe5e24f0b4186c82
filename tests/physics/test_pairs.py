import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize

from spectralzoo.networks.baselines import DirectInversion, Pwls
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.energies import Energy
from spectralzoo.physics.noise import NoiseModel
from spectralzoo.physics.pair_consistency import match_pair
from spectralzoo.physics.pair_geometry import energy_map
from spectralzoo.physics.pwls import _shrink_singular_values
from spectralzoo.physics.simplex import project_to_simplex
from spectralzoo.physics.tissue_model import mix

PAIR_HU = torch.from_numpy(load_basis().pair_hu).float()
SEEDED = settings(max_examples=15, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("80 KV", "80kVp"), ("140kVp+Sn", "Sn140kVp"), ("sn150", "Sn150kVp"), ("62.5 keV", "62.5keV")],
)
def test_an_energy_is_read_as_people_type_it(typed, name):
    assert str(Energy.parse(typed)) == name


def test_the_papers_bases_have_their_published_values():
    published = [[-1000, -1000], [-111.7, -87.0], [61.9, 62.9], [434.7, 226.8]]
    assert load_basis("abdomen").pair_hu == pytest.approx(np.array(published), abs=2.5)
    per_cm = {
        "adipose": [0.555, 0.295, 0.2022, 0.1712],
        "fibroglandular": [0.724, 0.352, 0.2237, 0.1846],
        "calcification": [12.58, 3.976, 1.098, 0.4813],
    }
    for name, expected in per_cm.items():
        found = load_basis("breast").composition[name].mu_per_cm([20, 30, 49.75, 79.75])
        assert found == pytest.approx(expected, rel=0.025)


@SEEDED
@given(seed=st.integers(0, 10_000))
def test_a_linear_change_of_scanner_is_undone(seed):
    rng = np.random.default_rng(seed)
    other = PAIR_HU @ torch.tensor(np.eye(2) + rng.uniform(-0.2, 0.2, (2, 2))).float() + 10
    matrix, offset = energy_map(other, PAIR_HU)
    assert torch.allclose(other @ matrix + offset, PAIR_HU, atol=0.1)


@SEEDED
@given(seed=st.integers(0, 10_000), count=st.integers(2, 8))
def test_the_simplex_projection_is_the_one_that_a_root_search_finds(seed, count):
    values = np.random.default_rng(seed).normal(0, 1, count)
    shift = optimize.brentq(lambda s: np.maximum(values - s, 0).sum() - 1, -20, 20)
    found = project_to_simplex(torch.from_numpy(values)[None])[0]
    assert found.numpy() == pytest.approx(np.maximum(values - shift, 0), abs=1e-9)


@SEEDED
@given(seed=st.integers(0, 10_000), rows=st.integers(1, 40), columns=st.integers(1, 40))
def test_any_pair_of_any_size_is_matched_on_the_simplex(seed, rows, columns):
    torch.manual_seed(seed)
    fractions = torch.rand(2, 5, rows, columns).mul(8).softmax(dim=1)
    matched = match_pair(fractions, 2000 * torch.randn(2, 2, rows, columns), PAIR_HU)
    assert matched.min() >= 0
    assert torch.allclose(matched.sum(dim=1), torch.ones(1), atol=1e-4)


def test_singular_values_shrink_as_by_a_decomposition():
    jacobian = np.random.default_rng(0).normal(0, 1, (5, 2))
    left, singular, right = np.linalg.svd(jacobian, full_matrices=False)
    expected = left * np.maximum(singular - singular.mean(), 0) @ right
    found = _shrink_singular_values(torch.tensor(jacobian.T).view(2, 1, 5, 1, 1), singular.mean())
    assert found.view(2, 5).T.numpy() == pytest.approx(expected, abs=1e-9)


def test_pwls_removes_most_of_direct_inversions_error():
    torch.manual_seed(0)
    truth = torch.zeros(1, 5, 64, 64)
    truth[:, 1, :32], truth[:, 2, 32:], truth[:, 4, 32:] = 1, 0.8, 0.2
    pair = mix(truth, PAIR_HU) + 15 * torch.randn(1, 2, 64, 64)
    pwls, direct = (
        (m(load_basis())(pair) - truth).square().mean() for m in (Pwls, DirectInversion)
    )
    assert pwls < direct / 4


def test_noise_is_fitted_with_its_grain_and_correlation():
    white = np.random.default_rng(0).standard_normal((2, 256, 256))
    first, second = (x / x.std() for x in ndimage.gaussian_filter(white, 0.7, axes=(1, 2)))
    pair = torch.tensor(np.stack([20 * first, 10 * (second - first) / 2**0.5])).float()
    model = NoiseModel.of(pair[None])
    drawn = model.sample((256, 256), np.random.default_rng(1))
    assert model.grain_px == pytest.approx(0.7, abs=0.06)
    assert drawn.flatten(1).cov() == pytest.approx(pair.flatten(1).cov(), rel=0.1)
