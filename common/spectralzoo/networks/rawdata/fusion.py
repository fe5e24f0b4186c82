"""The raw-data gain model: a network on raw data learns to correct a trained CT model."""

from typing import Self

from torch import Tensor, nn

from spectralzoo.networks.classifiers.pooling import PooledClassifier


class ResidualFusion(PooledClassifier):
    """Adds its logits to those of `ct_model`, which is frozen. Its own start at zero."""

    def __init__(self, backbone: nn.Module, width: int, classes: int, ct_model: nn.Module) -> None:
        super().__init__(backbone, width, classes)
        self.ct_model = ct_model.requires_grad_(False).eval()
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def train(self, mode: bool = True) -> Self:
        """The CT model keeps its batch statistics too."""
        super().train(mode)
        self.ct_model.eval()
        return self

    def forward(self, raw: Tensor, cube: Tensor, whole: Tensor) -> Tensor:  # type: ignore[override]
        return self.ct_model(cube, whole).float() + super().forward(raw)
