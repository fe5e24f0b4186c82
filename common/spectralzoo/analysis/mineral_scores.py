"""Scores of mineral maps against their truth."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from spectralzoo.analysis.metrics import ImageScores

BEST_PSNR = 100.0
"""What a map without any error scores, as JSON has no infinity."""


class MineralScores(ImageScores):
    """`ImageScores`, with each map's mean absolute error ``mae`` and mean error ``bias``."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names, "fractions", data_range=1.0)

    def reset(self) -> None:
        super().reset()
        self.errors: list[Tensor] = []

    def update(self, output: Sequence[Any]) -> None:
        super().update(output)
        error = output[0] - output[1][self.key]
        self.errors.append(torch.stack([error.abs(), error], dim=2).mean(dim=(3, 4)))

    def compute(self) -> dict[str, float]:
        scores = {key: min(value, BEST_PSNR) for key, value in super().compute().items()}
        scores["mean.psnr"] = fmean(scores[f"{name}.psnr"] for name in self.names)
        errors = torch.cat(self.errors).mean(dim=0).tolist()
        for name, (mae, bias) in zip(self.names, errors, strict=True):
            scores |= {f"{name}.mae": mae, f"{name}.bias": bias}
        return scores
