"""MONAI bundles for spectral CT."""

__version__ = "0.1.0"
