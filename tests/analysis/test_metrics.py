import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from spectralzoo.analysis.metrics import DifferenceScores, ImageScores


def test_psnr_is_pooled_and_both_scores_agree_with_scikit_image():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 2, (2, 1, 40, 30))
    found = truth + rng.normal(size=truth.shape) * np.reshape([0.01, 0.3], (2, 1, 1, 1))
    metric = ImageScores(["fat"], "maps", data_range=2)
    for ours, theirs in zip(torch.from_numpy(found), torch.from_numpy(truth), strict=True):
        metric.update((ours[None], {"maps": theirs[None]}))
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 2}
    similarity = [structural_similarity(found[i, 0], truth[i, 0], **wang) for i in range(2)]
    scores = metric.compute()
    assert scores["fat.psnr"] == pytest.approx(peak_signal_noise_ratio(truth, found, data_range=2))
    assert scores["mean.ssim"] == pytest.approx(np.mean(similarity))


def test_the_lookups_error_is_the_variance_at_one_hu_inside_the_body():
    scan, pair = torch.full((1, 1, 40, 40), -1000.0), torch.full((1, 2, 40, 40), -1000.0)
    scan[..., 10:30, 10:30] = pair[..., 10:30, 10:30] = 200
    pair[:, 0, 10:20, 10:30] += 40
    found = pair + torch.tensor([3.0, 0]).view(1, 2, 1, 1)
    found[:, 0, :5] += 500
    metric = DifferenceScores()
    metric.update((found, {"scan": scan, "pair": pair, "pixel_mm": torch.tensor([2.0])}))
    assert metric.compute() == pytest.approx({"difference.mse": 9, "difference.lookup_mse": 400})
