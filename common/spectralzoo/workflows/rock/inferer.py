"""Call a network on slices of any size in bounded memory."""

from collections.abc import Callable
from typing import Any

from monai.inferers import sliding_window_inference
from torch import Tensor

from spectralzoo.workflows.inferer import MixedPrecisionInferer


class TiledInferer(MixedPrecisionInferer):
    """Works on overlapping tiles where a slice has more pixels than a square of `tile`."""

    def __init__(self, precision: str = "auto", tile: int = 1024) -> None:
        super().__init__(precision)
        self.tile = tile

    def __call__(
        self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        call = super().__call__
        if inputs[0, 0].numel() <= self.tile**2:
            return call(inputs, network)
        size = [min(length, self.tile * 3 // 4) for length in inputs.shape[2:]]
        blended = sliding_window_inference(
            inputs, size, 1, lambda tile: call(tile, network), overlap=0.125, mode="gaussian"
        )
        assert isinstance(blended, Tensor)
        return blended.clamp_(0, 1)
