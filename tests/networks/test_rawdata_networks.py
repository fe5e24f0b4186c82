from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from monai.losses import FocalLoss
from monai.networks.nets import DenseNet121, resnet18
from sklearn.metrics import roc_auc_score

from spectralzoo.losses import ranking
from spectralzoo.networks.rawdata.backbones import BACKBONES
from spectralzoo.networks.rawdata.ct_models import CT_MODELS, nine_planes
from spectralzoo.workflows.classification.recipe import load_recipe

BUNDLE = Path(__file__).resolve().parents[2] / "bundles/rawdata_nodule_classification"


def built(*overlays, **entries):
    recipe = load_recipe(BUNDLE, "train.json", {}, device="cpu")
    for overlay in overlays:
        recipe = recipe.where(**yaml.safe_load((BUNDLE / f"configs/{overlay}.yaml").read_text()))
    return recipe.where(**entries).build()


def take_step(part, batch):
    first, labels, others, _ = part("prepare_batch")(batch)
    part("loss")(part("model").train()(first, *others), labels).backward()
    part("optimizer").step()
    return part("model").eval()(first, *others)


@pytest.mark.parametrize("ct_model", CT_MODELS)
def test_each_fusion_starts_at_its_ct_model_and_takes_a_step(ct_model, tmp_path):
    torch.manual_seed(0)
    cube, whole = 1000 * torch.randn(2, 4, 1, 12, 12, 12)
    batch = {"raw": torch.rand(4, 1, 2, 8, 12), "cube": cube, "whole": whole}
    on_ct = built(ct_model)
    batch = on_ct("preprocessing")({**batch, "label": torch.tensor([0, 1, 0, 1])})
    inputs = batch["raw"], batch["cube"], batch["whole"]
    expected = take_step(on_ct, batch)
    torch.save(on_ct("model").state_dict(), tmp_path / "ct.pt")

    for network in BACKBONES:
        part = built(ct_model, network, ct_weights=tmp_path / "ct.pt")
        assert torch.equal(part("model").train()(*inputs), expected)
        assert not torch.equal(take_step(part, batch), expected)
        assert torch.equal(part("model").ct_model(*inputs[1:]), expected)


def test_the_paper_presets_are_the_published_networks():
    def count(module):
        return sum(parameter.numel() for parameter in module.parameters())

    with torch.device("meta"):
        theirs = resnet18(n_input_channels=1, feed_forward=False)
        assert count(BACKBONES["resnet18"](1, "paper")[0]) == count(theirs)
        assert count(BACKBONES["densenet121"](1, "paper")[0]) == count(
            DenseNet121(3, 1, 2).features
        )
        # ResNet50 has 23,508,032 below its head; MONAI's four shortcuts add a bias each.
        assert count(CT_MODELS["ctm4"](3, 2, "paper").backbone) == 23_508_032 + 3840
        fusion = built("ctm1", "resnext18", "paper")("network_def")
        cube = torch.empty(2, 1, 64, 64, 64)
        assert fusion(torch.empty(2, 1, 32, 512, 256), cube, cube).shape == (2, 2)


def test_the_nine_planes_differ_and_pass_through_the_centre():
    planes = nine_planes(torch.arange(125.0).view(1, 1, 5, 5, 5))[0, :, 0]
    assert (planes[:, 2, 2] == 62).all()
    assert len({frozenset(plane.flatten().tolist()) for plane in planes}) == 9


def test_the_losses_against_their_definitions():
    torch.manual_seed(0)
    logits, labels = torch.randn(40, 2), torch.randint(2, (40,))
    theirs = FocalLoss(to_onehot_y=True, use_softmax=True)(logits, labels[:, None])
    assert ranking.focal_loss(logits, labels) == pytest.approx(2 * theirs.item())

    scores = logits.softmax(dim=1)[:, 1].numpy()
    gaps = scores[labels == 1, None] - scores[labels == 0]
    assert np.mean(gaps > 0) == pytest.approx(roc_auc_score(labels, scores))
    assert ranking.auc_loss(logits, labels) == pytest.approx(np.mean((1 - gaps) ** 2))
    hinge = ranking.margin_ranking_loss(logits, labels) - torch.nn.CrossEntropyLoss()(
        logits, labels
    )
    assert hinge == pytest.approx(np.maximum(0.5 - gaps, 0).mean(), abs=1e-6)
    assert ranking.auc_loss(logits, 0 * labels) == 0
