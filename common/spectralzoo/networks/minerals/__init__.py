"""Networks that turn the energy bins of a rock's scan into mineral fractions."""

from spectralzoo.networks.minerals.base import MineralNetwork
from spectralzoo.networks.minerals.butterfly import ButterflyNet
from spectralzoo.networks.minerals.fusion import MultiEncFusionNet
from spectralzoo.networks.minerals.incept import InceptNet
from spectralzoo.physics.minerals import BinBasis

__all__ = ["ButterflyNet", "InceptNet", "MineralNetwork", "MultiEncFusionNet", "mineral_network"]


def mineral_network(
    architecture: str, basis: BinBasis, preset: str, inception_blocks: int, lnfa: str
) -> MineralNetwork:
    """``fusion``, which alone takes the last two arguments, ``butterfly`` or ``incept``."""
    if architecture == "fusion":
        return MultiEncFusionNet(basis, preset, inception_blocks, lnfa)
    return {"butterfly": ButterflyNet, "incept": InceptNet}[architecture](basis, preset)
