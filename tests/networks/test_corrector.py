from pathlib import Path

import pytest
import torch

from spectralzoo.networks.mmdx.corrector import Corrector
from spectralzoo.physics.bases import load_basis
from spectralzoo.simulation.breast import breast_maps
from spectralzoo.workflows.inferer import load_weights

WEIGHTS = Path(__file__).resolve().parents[2] / "bundles/mmdx_decomposition/models/breast/model.pt"
PAIR_HU = torch.from_numpy(load_basis("breast").pair_hu).float()


@pytest.fixture(scope="module")
def corrector():
    return load_weights(Corrector(), WEIGHTS, "cpu", prefix="decomposer.corrector.")


@pytest.mark.parametrize("shape", [(9, 14), (32, 31)])
def test_any_residual_leaves_the_fractions_on_the_simplex(corrector, shape):
    torch.manual_seed(0)
    before = torch.randn(2, 4, *shape).mul(3).softmax(dim=1)
    after = corrector(before, 500 * torch.randn(2, 2, *shape), PAIR_HU)
    assert after.min() >= 0
    torch.testing.assert_close(after.sum(dim=1), torch.ones(2, *shape))


def test_a_right_answer_stays_right(corrector):
    tissues = torch.from_numpy(breast_maps(1))[None]
    truth = torch.cat([(1 - tissues.sum(dim=1, keepdim=True)).relu(), tissues], dim=1)
    after = corrector(truth, torch.zeros(1, 2, 512, 512), PAIR_HU)
    assert (after - truth).square().mean().sqrt() < 0.005
