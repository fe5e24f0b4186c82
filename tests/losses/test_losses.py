import math

import pytest
import torch

from spectralzoo.losses.decomposition import (
    SupervisedLoss,
    UnlabelledLoss,
    boundary_loss,
    reconstruction_loss,
)
from spectralzoo.losses.generation import GenerationLoss
from spectralzoo.physics.bases import load_basis
from spectralzoo.physics.tissue_model import mix

PAIR_HU = torch.from_numpy(load_basis().pair_hu).float()


def uniform(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1).repeat(1, 1, 5, 5)


def test_equations_18_and_19_on_a_uniform_error():
    fractions = uniform(0, 0, 1, 0, 0)
    pair = mix(fractions, PAIR_HU) + uniform(30, -40)
    assert reconstruction_loss(fractions, pair, PAIR_HU) == pytest.approx(0.05**2, rel=1e-4)
    assert boundary_loss(fractions, pair, PAIR_HU) == pytest.approx(0.035, rel=1e-4)


def test_the_boundary_loss_weights_an_edge_by_its_laplacian():
    two_materials, fractions = torch.tensor([[0.0, 0.0], [1000, 1000]]), uniform(1, 0)
    fractions[0, :, 2, 2] = torch.tensor([0, 1])
    weight_of_the_speck = math.e**4 / (math.e**4 + 4 * math.e + 20)
    assert boundary_loss(fractions, uniform(0, 0), two_materials) == pytest.approx(
        weight_of_the_speck
    )


@pytest.mark.parametrize("progress", [0, 0.3, 1])
def test_equation_20_moves_from_pseudo_labels_to_reconstruction(progress):
    fat, pair = uniform(0, 1, 0, 0, 0), mix(uniform(0, 0, 1, 0, 0), PAIR_HU)
    gamma, error = math.exp(-5 * progress), (PAIR_HU[2] - PAIR_HU[1]) / 1000
    expected = gamma * 2 / 5 + (1 - gamma) * error.square().sum() + 0.01 * error.mean()
    loss = UnlabelledLoss(PAIR_HU.double().numpy(), lambda step: progress)
    assert loss(fat, {"measured": pair, "second_pair": pair}) == pytest.approx(
        float(expected), rel=1e-3
    )


def test_marrow_called_iodine_costs_far_more_than_under_equation_21_alone():
    marrow, wrong = {"fractions": uniform(0, 0, 0.98, 0.02, 0)}, uniform(0, 0, 0.97, 0, 0.03)
    plain = SupervisedLoss(load_basis(), boundary_weight=0, attribution_weight=0)(wrong, marrow)
    assert plain == pytest.approx((0.01**2 + 0.02**2 + 0.03**2) / 5, rel=1e-4)
    assert SupervisedLoss(load_basis())(wrong, marrow) > 50 * plain
    assert SupervisedLoss(load_basis())(marrow["fractions"], marrow) == 0


def test_measured_pairs_are_scored_by_mse_plus_fusion():
    example = {"pair": uniform(200, 100), "scan": uniform(150), "low_weight": torch.tensor([0.5])}
    loss = GenerationLoss()({"pair": uniform(230, 110)}, example)
    assert loss == pytest.approx(((30**2 + 10**2) / 2 + 20**2) / 25**2)
