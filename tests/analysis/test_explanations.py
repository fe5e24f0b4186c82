import numpy as np
import pytest
import torch
from monai.visualize import GradCAM
from torch import nn

from spectralzoo.analysis.explanations import cluster_scores, embed, grad_cam
from spectralzoo.analysis.lungs import lung_mask


def test_grad_cam_is_monais_but_not_inverted():
    torch.manual_seed(0)
    pool = [nn.AdaptiveMaxPool3d(2), nn.Flatten(), nn.Linear(32, 2)]
    network, image = (
        nn.Sequential(nn.Conv3d(1, 4, 3, 2), nn.Tanh(), *pool),
        torch.randn(1, 1, 9, 9, 9),
    )
    network[-1].weight.data[0] = -network[-1].weight.data[1]
    ours = grad_cam(lambda: network(image), network[1], torch.tensor([1]), (9, 9, 9))
    theirs = GradCAM(network, "1", postprocessing=lambda heat: heat / heat.max())(image, 1)
    torch.testing.assert_close(ours, theirs[:, 0], atol=1e-5, rtol=0)


def test_cluster_scores_of_two_pairs():
    points, labels = np.array([[0, 1], [0, -1], [10, 1], [10, -1.0]]), np.array([0, 0, 1, 1])
    expected = {"separation": 10, "compactness": 1, "davies_bouldin": 0.2, "calinski_harabasz": 50}
    scores = cluster_scores(points, labels)
    assert scores == pytest.approx({**expected, "silhouette": 1 - 4 / (10 + 104**0.5)})


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_classes_that_lie_apart_stay_apart_in_the_plane(scale):
    labels = np.arange(40) % 2
    features = np.random.default_rng(0).normal(3 * labels[:, None], size=(40, 16))
    assert cluster_scores(embed(scale * features), labels)["silhouette"] > 0.6


def test_lungs_hold_their_vessels_and_not_the_air_outside():
    rows, columns = np.mgrid[-64:64, -64:64]
    lungs = np.hypot(rows, abs(columns) - 25) < 20
    hu = np.select([lungs, np.hypot(rows, columns) < 58], [-850.0, 40.0], -1000.0)
    hu[60:68, 85:93] = 40
    assert (lung_mask(hu, (2.0, 2.0)) != lungs).sum() < 0.02 * lungs.sum()
