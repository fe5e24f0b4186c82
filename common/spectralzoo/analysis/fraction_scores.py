"""The MMDX paper's scores of material maps beyond PSNR and SSIM, as ignite metrics."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ignite.metrics import Metric
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.analysis.metrics import HU_RANGE, ssim
from spectralzoo.physics.tissue_model import mix

ROI_PX = 9
FAINTEST_ROI = 0.05


def volume_fraction_accuracy(found_and_true: Iterable[tuple[float, float]]) -> float:
    """1 less the mean relative error of regions' mean fractions."""
    return 1 - fmean(abs(found - true) / true for found, true in found_and_true)


class RegionScores(Metric):
    """``<material>.roi_{mean,true,sd}`` and ``mean.vfa``.

    In each slice, a material's region is the square whose smallest true fraction is largest. The
    SD is that of the error, so that the tissue's own texture does not count.
    """

    required_output_keys = ("pred", "label")

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        super().__init__()

    def reset(self) -> None:
        self.regions: dict[str, list[tuple[float, float, float]]] = defaultdict(list)

    def update(self, output: Sequence[Any]) -> None:
        batches = output[0].numpy(force=True), output[1]["fractions"].numpy(force=True)
        for maps, truths in zip(*batches, strict=True):
            for name, found, truth in zip(self.names, maps, truths, strict=True):
                least = ndimage.minimum_filter(truth, ROI_PX, mode="constant")
                if least.max() >= FAINTEST_ROI:
                    centre = np.unravel_index(least.argmax(), least.shape)
                    roi = tuple(slice(at - ROI_PX // 2, at + ROI_PX // 2 + 1) for at in centre)
                    scores = found[roi].mean(), truth[roi].mean(), (found[roi] - truth[roi]).std()
                    self.regions[name].append(scores)

    def compute(self) -> dict[str, float]:
        scores = {
            f"{name}.roi_{score}": fmean(values)
            for name, regions in self.regions.items()
            for score, values in zip(
                ("mean", "true", "sd"), zip(*regions, strict=True), strict=True
            )
        }
        means = [region[:2] for regions in self.regions.values() for region in regions]
        return scores | ({"mean.vfa": float(volume_fraction_accuracy(means))} if means else {})


class ReconstructionScores(Metric):
    """``reconstruction.{rmse_hu,psnr,ssim}``: the pair that the fractions give, against the input.

    Where an example has a ``second_pair``, with other noise, that is the reference.
    """

    required_output_keys = ("pred", "label")

    def __init__(self, pair_hu: NDArray[np.float64]) -> None:
        self.pair_hu = torch.from_numpy(pair_hu).float()
        super().__init__()

    def reset(self) -> None:
        self.scores: list[tuple[float, float]] = []

    def update(self, output: Sequence[Any]) -> None:
        fractions, example = output
        pair = example.get("second_pair", example["pair"])
        explained = mix(fractions, self.pair_hu.to(fractions))
        error, similarity = (explained - pair).square(), ssim(explained, pair, HU_RANGE)
        self.scores.append((float(error.mean()), float(similarity.mean())))

    def compute(self) -> dict[str, float]:
        squared_error, similarity = np.mean(self.scores, axis=0).tolist()
        return {
            "reconstruction.rmse_hu": squared_error**0.5,
            "reconstruction.psnr": float(10 * np.log10(HU_RANGE**2 / squared_error)),
            "reconstruction.ssim": similarity,
        }
