"""Direct inversion, the tissue model and the projection onto a scan."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize

from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.consistency import match_scan, mix_to_level
from spectralzoo.physics.filters import gaussian_blur
from spectralzoo.physics.inversion import direct_inversion
from spectralzoo.physics.tissue_model import blend, estimate_pair, mix, tissue_fractions

PAIR_HU = torch.from_numpy(load_basis().pair_hu).float()
SCAN_HU = torch.from_numpy(load_basis().scan_hu(120)).float()
seeded = settings(max_examples=25, derandomize=True, deadline=None)


def assert_on_simplex(fractions):
    assert fractions.min() >= 0
    assert torch.allclose(fractions.sum(dim=1), torch.tensor(1.0, dtype=fractions.dtype), atol=1e-5)


@pytest.mark.parametrize(
    "mixture",
    [[0.8, 0.05, 0.15, 0, 0], [0, 0.3, 0.7, 0, 0], [0, 0, 0.7, 0.1, 0.2], [0, 0, 0, 1, 0]],
)
def test_inversion_recovers_mixtures_of_neighbours(mixture):
    fractions = torch.tensor(mixture, dtype=torch.float32).view(1, 5, 1, 1)
    assert torch.allclose(direct_inversion(mix(fractions, PAIR_HU), PAIR_HU), fractions, atol=1e-3)


@seeded
@given(seed=st.integers(0, 10_000), materials=st.integers(3, 7))
def test_inversion_leaves_the_residual_of_constrained_least_squares(seed, materials):
    rng = np.random.default_rng(seed)
    corners, pair = rng.normal(size=(materials, 2)), rng.normal(size=(1, 2, 1, 8))
    fractions = direct_inversion(torch.from_numpy(pair), corners)
    assert_on_simplex(fractions)
    system = np.vstack([corners.T, np.full(materials, 1e4)])
    for point, found in zip(pair[0, :, 0].T, fractions[0, :, 0].T.numpy(), strict=True):
        _, residual = optimize.nnls(system, [*point, 1e4])
        assert np.linalg.norm(found @ corners - point) == pytest.approx(residual, abs=1e-4)


def test_collinear_materials_are_refused():
    with pytest.raises(ValueError, match="not on one line"):
        direct_inversion(torch.zeros(1, 2, 1, 1), [[0, 0], [1, 1], [2, 2]])


@seeded
@given(seed=st.integers(0, 10_000), kvp=st.sampled_from([80, 100, 120, 140]))
def test_the_tissue_model_gives_any_scan_back(seed, kvp):
    torch.manual_seed(seed)
    scan, context = torch.rand(1, 1, 9, 7) * 1900 - 1000, torch.rand(1, 3, 9, 7)
    material_hu = torch.from_numpy(load_basis().scan_hu(kvp)).float()
    fractions = tissue_fractions(scan, context[:, :1], context[:, 2:], material_hu)
    assert fractions.min() > -1e-6
    assert torch.allclose(mix(fractions, material_hu[:, None]), scan, atol=0.01)
    weight = torch.tensor([load_basis().low_weight(kvp)])
    pair = estimate_pair(scan, context, PAIR_HU, weight)
    assert torch.allclose(blend(pair, weight), scan, atol=0.01)


@pytest.mark.parametrize(
    ("material", "context"), [(1, (0, 0, 1)), (3, (1, 1, 1)), (3, (0, 0, 1)), (4, (0, 1, 1))]
)
def test_a_pure_material_becomes_its_own_pair(material, context):
    scan, weight = (
        SCAN_HU[material].expand(1, 1, 4, 4),
        torch.tensor([load_basis().low_weight(120)]),
    )
    pair = estimate_pair(scan, torch.tensor(context).float().view(1, 3, 1, 1), PAIR_HU, weight)
    assert torch.allclose(pair[0, :, 2, 2], PAIR_HU[material], atol=0.01)


@seeded
@given(seed=st.integers(0, 10_000))
def test_any_proportions_mix_to_any_level(seed):
    torch.manual_seed(seed)
    proportions, level = (
        (8 * torch.randn(2, 5, 6, 6)).clamp(-15, 15).exp(),
        1500 * torch.randn(2, 1, 6, 6),
    )
    level[0, 0, 0, :5] = SCAN_HU
    fractions = mix_to_level(proportions, level, SCAN_HU)
    assert_on_simplex(fractions)
    reachable = level.clamp(SCAN_HU.min(), SCAN_HU.max())
    assert torch.allclose(mix(fractions, SCAN_HU[:, None]), reachable, atol=0.01)


def test_matching_removes_a_bias_but_puts_little_noise_back():
    torch.manual_seed(0)
    fractions = torch.tensor([0, 0, 0.8, 0.001, 0.199]).view(1, 5, 1, 1).expand(1, 5, 64, 64)
    scan = 300 + 20 * torch.randn(1, 1, 64, 64)
    matched = match_scan(fractions, scan, SCAN_HU)
    explained = mix(matched, SCAN_HU[:, None])
    assert explained.mean() == pytest.approx(300, abs=1)
    assert explained.std() < 7
    assert torch.allclose(matched[:, 4] / matched[:, 3], torch.tensor(199.0), rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (33, 20)])
def test_blur_agrees_with_scipy(shape):
    image = np.random.default_rng(0).normal(size=shape)
    expected = ndimage.gaussian_filter(image, 1.2, mode="nearest", radius=3)
    assert np.allclose(gaussian_blur(torch.from_numpy(image)[None, None], 1.2), expected)


@pytest.mark.parametrize("material", [3, 4])
def test_a_pixel_beyond_the_basis_saturates_as_its_own_material(material):
    fractions = torch.eye(5)[material].view(1, 5, 1, 1).expand(1, 5, 4, 4)
    matched = match_scan(fractions, torch.full((1, 1, 4, 4), 2500.0), SCAN_HU)
    assert torch.allclose(matched, fractions, atol=1e-3)
