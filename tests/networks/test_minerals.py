import numpy as np
import pytest
import torch
from torch.nn import functional

from spectralzoo.losses.minerals import MineralLoss
from spectralzoo.networks.minerals import mineral_network
from spectralzoo.networks.minerals.blocks import ConvBlock, NonLocalFeatures, TransposedConv
from spectralzoo.networks.minerals.hrnet import HRNet
from spectralzoo.physics.minerals import BinBasis


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def basis(minerals, bins):
    names = ["pore", *map(str, range(minerals))]
    return BinBasis.measured({name: np.full(bins, n) for n, name in enumerate(names)})


@pytest.mark.parametrize(
    ("architecture", "preset", "blocks", "lnfa", "minerals", "bins"),
    [
        ("fusion", "compact", 4, "both", 3, 3),
        ("fusion", "compact", 2, "non_local", 5, 8),
        ("fusion", "compact", 4, "none", 1, 1),
        ("fusion", "paper", 4, "both", 2, 2),
        ("butterfly", "compact", 4, "both", 3, 2),
        ("incept", "compact", 4, "both", 2, 3),
    ],
)
def test_any_size_gives_fractions_and_every_weight_learns(
    architecture, preset, blocks, lnfa, minerals, bins
):
    network = mineral_network(architecture, basis(minerals, bins), preset, blocks, lnfa)
    fractions = network(torch.rand(2, bins, 21, 35))
    assert fractions.shape == (2, minerals + 1, 21, 35)
    assert fractions.min() >= 0
    assert torch.allclose(fractions.sum(dim=1), torch.ones(()), atol=1e-5)
    functional.mse_loss(fractions, torch.rand_like(fractions)).backward()
    assert all(parameter.grad.any() for parameter in network.parameters())
    assert network.eval()(torch.rand(1, bins, 1, 3)).shape == (1, minerals + 1, 1, 3)


def test_each_encoder_sees_its_own_bin_alone():
    network = mineral_network("fusion", basis(3, 3), "compact", 4, "both").eval()
    encoders = torch.nn.Sequential(network.stem, *network.levels)
    features = torch.rand(1, 6, 16, 16)
    changed = features + torch.tensor([0, 0, 1, 1, 0, 0]).view(6, 1, 1)
    by_bin = (encoders(changed) - encoders(features)).reshape(3, -1)
    assert by_bin.any(dim=1).tolist() == [False, True, False]


def test_settled_statistics_stay_and_fold_into_the_convolution():
    block, features = ConvBlock(4, 6, groups=2, settling_steps=3), torch.randn(2, 4, 8, 8) + 1
    outputs = [block(features) for _ in range(5)]
    assert block.norm.num_batches_tracked == 3
    assert torch.allclose(outputs[-1], block.norm.eval()(block.conv(features)).relu(), atol=1e-5)


def test_upsampling_is_torchs_transposed_convolution():
    up, features = TransposedConv(3, 5), torch.randn(2, 3, 4, 6)
    kernel = up.conv.weight.data.normal_().view(2, 2, 5, 3).permute(3, 2, 0, 1)
    expected = functional.conv_transpose2d(features, kernel, stride=2)
    assert torch.allclose(up(features), expected, atol=1e-5)


def test_a_pixel_hears_eight_neighbours_that_are_saved_with_the_weights():
    trained, loaded = NonLocalFeatures(16, 8), NonLocalFeatures(16, 8).eval()
    loaded.load_state_dict(trained.state_dict())
    features = torch.randn(1, 16, 9, 9, requires_grad=True)
    loaded(features)[0, :, 4, 4].sum().backward()
    heard = (features.grad[0].any(dim=0).nonzero() - 4).tolist()
    assert sorted(heard) == sorted([[0, 0], *trained.offsets.tolist()])
    assert len(heard) == 9


def test_the_loss_is_hubers_by_material_plus_the_features():
    hrnet, truth = HRNet(2), {"fractions": torch.full((1, 2, 16, 16), 0.5)}
    found = truth["fractions"] + torch.tensor([0.05, -0.3]).view(2, 1, 1)
    huber = MineralLoss(hrnet, hr_weight=0, delta=0.1, knee=1)(found, truth)
    assert huber.expm1().item() == pytest.approx(0.5 * 0.05**2 + 0.1 * (0.3 - 0.05))
    both = MineralLoss(hrnet, delta=0.1, knee=1)
    assert both(found, truth) > huber
    assert both(truth["fractions"], truth) == 0


def test_nothing_pushes_on_a_mineral_that_is_rightly_absent():
    truth = {"fractions": torch.tensor([0.5, 0.5, 0]).view(1, 3, 1, 1).expand(1, 3, 16, 16)}
    found = torch.tensor([0.7, 0.3, 0]).view(1, 3, 1, 1).repeat(1, 1, 16, 16).requires_grad_()
    MineralLoss(HRNet(3))(found, truth).backward()
    assert found.grad[0].flatten(1).any(dim=1).tolist() == [True, True, False]


def test_no_score_drifts_where_huber_clips_the_others_errors_unevenly():
    def maps(*values):
        return torch.tensor(values).view(1, 4, 1, 1).repeat(1, 1, 16, 16)

    found = maps(0.0, 1.0, 0.0, 0.0).requires_grad_()
    MineralLoss(HRNet(4), hr_weight=0)(found, {"fractions": maps(0.5, 0.0, 0.5, 0.0)}).backward()
    # The networks subtract the mean over materials, which would reach the absent one.
    centred = found.grad - found.grad.mean(dim=1, keepdim=True)
    assert centred[0, :, 0, 0].tolist() == pytest.approx(
        (centred[0, 0, 0, 0] * torch.tensor([1, -2, 1, 0])).tolist(), abs=1e-8
    )
    assert centred[0, 0, 0, 0] < 0
