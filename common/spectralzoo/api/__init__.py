"""Run a bundle on images in memory, with the components that its ``inference.json`` builds.

>>> model = api.load("mmdx_decomposition", kvp=120)
>>> maps = model(hu, spacing_mm=(2.5, 0.7, 0.7))
>>> maps["bone"].shape == hu.shape
True
"""

from pathlib import Path
from typing import Any

from spectralzoo.api.classifiers import Classifier, Prediction
from spectralzoo.api.config import Config
from spectralzoo.api.maps import DOMINANT, CoreModel, Maps, ScanModel
from spectralzoo.io.errors import InputError
from spectralzoo.workflows.rock.inference import CoreDataset
from spectralzoo.workflows.slabs import SlabDataset

__all__ = [
    "DOMINANT",
    "Classifier",
    "CoreModel",
    "InputError",
    "Maps",
    "Prediction",
    "ScanModel",
    "load",
]


def load(bundle: str | Path, **flags: Any) -> ScanModel | CoreModel | Classifier:
    """A bundle with its weights, ready to be called.

    Args:
        bundle: A shipped bundle's name, or any bundle's folder.
        flags: Entries of its ``inference.json``, as on the command line.

    Raises:
        InputError: The bundle or a flag cannot be used.
    """
    config = Config(bundle, flags)
    dataset = config.part("dataset")
    if isinstance(dataset, SlabDataset):
        return ScanModel(config)
    return CoreModel(config) if isinstance(dataset, CoreDataset) else Classifier(config)
