"""Scores pooled over a test set, as metrics for an ignite engine whose label is an example."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from ignite.metrics import Metric
from torch import Tensor

from spectralzoo.analysis.body import body_mask
from spectralzoo.physics.bases import SPECKS
from spectralzoo.physics.filters import gaussian_blur

HU_RANGE = 4096.0


def ssim(image: Tensor, reference: Tensor, data_range: float) -> Tensor:
    """Wang's structural similarity (Gaussian window, sigma 1.5) of each (batch, channel)."""

    def mean(values: Tensor) -> Tensor:
        return gaussian_blur(values, 1.5, radius=5)[..., 5:-5, 5:-5]

    image, reference = image / data_range, reference / data_range
    mean_image, mean_reference = mean(image), mean(reference)
    product, squares = mean_image * mean_reference, mean_image.square() + mean_reference.square()
    covariance = mean(image * reference) - product
    variances = mean(image.square() + reference.square()) - squares
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    return (luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean(dim=(2, 3))


class ImageScores(Metric):
    """``<name>.psnr`` and ``<name>.ssim`` for each channel, and their ``mean``.

    PSNR comes from the squared error pooled over the whole set. As in the MMDX authors' code,
    calcification's counts only the pixels that hold any; ``psnr_whole`` counts them all.

    Args:
        names: the channels.
        key: the example's entry that holds the truth.
    """

    required_output_keys = ("pred", "label")

    def __init__(self, names: Sequence[str], key: str, data_range: float) -> None:
        self.names, self.key, self.data_range = names, key, data_range
        super().__init__()

    def reset(self) -> None:
        self.squared_errors: list[Tensor] = []
        self.similarities: list[Tensor] = []
        self.speck_errors: list[Tensor] = []

    def update(self, output: Sequence[Any]) -> None:
        found, truth = _entry(output[0], self.key), output[1][self.key]
        self.squared_errors.append((found - truth).square().mean(dim=(2, 3)))
        self.similarities.append(ssim(found, truth, self.data_range))
        if SPECKS in self.names:
            found, truth = (maps[:, self.names.index(SPECKS)] for maps in (found, truth))
            self.speck_errors.append((found - truth)[truth > 0].square())

    def compute(self) -> dict[str, float]:
        def decibels(squared_errors: list[Tensor]) -> Tensor:
            return 10 * (self.data_range**2 / torch.cat(squared_errors).mean(dim=0)).log10()

        psnr = decibels(self.squared_errors)
        scores: dict[str, float] = {}
        if any(map(len, self.speck_errors)):
            scores[f"{SPECKS}.psnr_whole"] = float(psnr[self.names.index(SPECKS)])
            psnr[self.names.index(SPECKS)] = decibels(self.speck_errors)
        for score, values in (("psnr", psnr), ("ssim", torch.cat(self.similarities).mean(dim=0))):
            scores |= {
                f"{name}.{score}": float(v) for name, v in zip(self.names, values, strict=True)
            }
            scores[f"mean.{score}"] = float(values.mean())
        return scores


class DifferenceScores(Metric):
    """The squared error of ``low - high`` inside the body, in HU², beside the best lookup's.

    The truth is the noise-free difference where an example has it. The lookup gives each pixel the
    mean difference of all pixels with its HU in this very set, so no per-voxel rule can beat it.
    """

    required_output_keys = ("pred", "label")
    BIN_HU = 4

    def reset(self) -> None:
        self.squared_error = 0.0
        # Per bin of HU: the number of pixels, and the sums of the difference and of its square.
        self.moments = torch.zeros(3, int(HU_RANGE) // self.BIN_HU, dtype=torch.float64)

    def update(self, output: Sequence[Any]) -> None:
        example = output[1]
        pairs = _entry(output[0], "pair"), example.get("clean_pair", example["pair"])
        for scan, pixel_mm, found, truth in zip(
            example["scan"][:, 0].cpu(),
            example["pixel_mm"].tolist(),
            *((pair[:, 0] - pair[:, 1]).double().cpu() for pair in pairs),
            strict=True,
        ):
            body = torch.from_numpy(body_mask(scan.numpy(), (pixel_mm, pixel_mm)))
            truth = truth[body]
            self.squared_error += float((found[body] - truth).square().sum())
            bins = ((scan[body] + 1024).clamp(0, HU_RANGE - 1) / self.BIN_HU).long()
            self.moments.index_add_(1, bins, torch.stack([truth**0, truth, truth**2]))

    def compute(self) -> dict[str, float]:
        counts, sums, squares = self.moments
        pixels = float(counts.sum()) or math.nan
        lookup_error = float((squares - sums**2 / counts.clamp(min=1)).sum())
        return {
            "difference.mse": self.squared_error / pixels,
            "difference.lookup_mse": lookup_error / pixels,
        }


def _entry(prediction: Tensor | Mapping[str, Tensor], key: str) -> Tensor:
    return prediction if isinstance(prediction, Tensor) else prediction[key]
