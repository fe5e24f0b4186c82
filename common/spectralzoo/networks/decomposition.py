"""A scan or a measured pair in, material maps out."""

from torch import Tensor, nn

from spectralzoo.networks.generator import DectGenerator


class Decomposition(nn.Module):
    """Decompose a pair, which the generator makes first where there is only one energy.

    Args:
        decomposer: MMDX, or one of `networks.baselines`.
        generator: None where every input is a pair.
    """

    def __init__(self, decomposer: nn.Module, generator: DectGenerator | None = None) -> None:
        super().__init__()
        self.generator = generator
        self.decomposer = decomposer

    def forward(
        self,
        image: Tensor,
        low_weight: float | Tensor = 0.5,
        pixel_mm: tuple[float, float] = (0.8, 0.8),
        pair_hu: Tensor | None = None,
    ) -> Tensor:
        """Fractions (batch, materials, rows, columns) of images (batch, 1 or 2, rows, columns).

        `low_weight` and `pixel_mm` are the generator's arguments, and `pair_hu` the decomposer's.
        """
        if self.generator is not None and image.shape[1] == 1:
            image = self.generator(image, low_weight, pixel_mm)
        return self.decomposer(image, pair_hu)
