"""Both networks in a row: a routine scan in, material maps out."""

from torch import Tensor, nn

from spectralzoo.networks.generator import DectGenerator


class SingleEnergyDecomposition(nn.Module):
    """Generate a dual-energy pair and decompose it."""

    def __init__(self, generator: DectGenerator, decomposer: nn.Module) -> None:
        super().__init__()
        self.generator = generator
        self.decomposer = decomposer

    def forward(
        self,
        scan: Tensor,
        low_weight: float | Tensor = 0.5,
        pixel_mm: tuple[float, float] = (0.8, 0.8),
    ) -> Tensor:
        """Fractions (batch, materials, rows, columns); the arguments are the generator's."""
        return self.decomposer(self.generator(scan, low_weight, pixel_mm))
