import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from spectralzoo.io.errors import InputError
from spectralzoo.workflows.diagnosis.networks import classifier, starting_point

# Those of the published 3D networks, in millions.
PARAMETERS = {
    "compact": 0.07,
    "resnet50": 46.2,
    "densenet121": 11.3,
    "resnext50": 25.8,
    "swin": 29.2,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_network_takes_a_training_step_on_a_thin_uneven_volume(name):
    torch.manual_seed(0)
    network, image, labels = (
        classifier(name, 2, 3),
        torch.randn(3, 2, 4, 33, 30),
        torch.arange(3),
    )
    count = sum(parameter.numel() for parameter in network.parameters())
    assert count / 1e6 == pytest.approx(PARAMETERS[name], rel=0.05)
    before = cross_entropy(network(image), labels)
    before.backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    length = nn.utils.get_total_norm(parameter.grad for parameter in network.parameters())
    torch.optim.SGD(network.parameters(), 0.001 / length.item() ** 2).step()
    with torch.no_grad():
        assert cross_entropy(network(image), labels) < before


def test_the_compact_network_ignores_a_lesions_corners_and_goes_into_torchscript():
    network, image = classifier("compact", 2, 2).eval(), torch.randn(2, 2, 3, 32, 32)
    other = image.clone()
    other[..., :4, :4] = 9
    torch.testing.assert_close(network(image), network(other))
    torch.testing.assert_close(network(image), network(image.flip(3, 4)))
    torch.testing.assert_close(network(image), torch.jit.script(network)(image))


@pytest.mark.parametrize("mode", ["probe", "finetune"])
@pytest.mark.parametrize(
    "layers",
    [
        [nn.Conv3d(1, 6, 8, 8), nn.BatchNorm3d(6), nn.ReLU()],
        [nn.Conv2d(3, 6, 8, 8), nn.BatchNorm2d(6), nn.AdaptiveMaxPool2d(1), nn.Flatten()],
    ],
    ids=["volumes to maps", "slices to vectors"],
)
def test_a_probe_leaves_the_encoder_as_it_was_and_fine_tuning_does_not(tmp_path, layers, mode):
    saved = nn.Sequential(*layers)
    torch.jit.script(saved).save(tmp_path / "encoder.ts")
    network = classifier(
        "compact", 5, 2, encoder=tmp_path / "encoder.ts", encoder_mode=mode
    ).train()
    head = network.head.weight.clone()
    cross_entropy(network(torch.randn(4, 5, 3, 16, 16)), torch.tensor([0, 1, 0, 1])).backward()
    torch.optim.SGD(network.parameters(), 1).step()
    after = network.backbone.encoder.state_dict()
    is_same = all(torch.equal(after[key], value) for key, value in saved.state_dict().items())
    assert is_same == (mode == "probe")
    assert not torch.equal(network.head.weight, head)


def test_a_state_dict_is_no_encoder(tmp_path):
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "encoder.pt")
    with pytest.raises(InputError, match=r"encoder\.pt: cannot be read as TorchScript"):
        classifier("compact", 2, 2, encoder=tmp_path / "encoder.pt")


def test_fine_tuning_for_other_classes_keeps_all_but_the_head(tmp_path):
    earlier = classifier("compact", 2, 3)
    torch.save(earlier.state_dict(), tmp_path / "model.pt")
    network = starting_point(classifier("compact", 2, 2), tmp_path / "model.pt", "cpu")
    torch.testing.assert_close(network.backbone.state_dict(), earlier.backbone.state_dict())
    with pytest.raises(InputError, match="--images"):
        starting_point(classifier("compact", 5, 2), tmp_path / "model.pt", "cpu")
