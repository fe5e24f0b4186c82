"""The multi-material decomposition network."""

from spectralzoo.networks.mmdx.network import MMDX

__all__ = ["MMDX"]
