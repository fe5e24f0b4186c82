"""The multi-material decomposition network."""

from spectralzoo.networks.mmdx.network import MMDX, materials_id

__all__ = ["MMDX", "materials_id"]
