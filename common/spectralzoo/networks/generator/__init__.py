"""The network that makes a dual-energy pair of one routine scan."""

from spectralzoo.networks.generator.network import DectGenerator

__all__ = ["DectGenerator"]
