"""What ``evaluate`` scores a mineral decomposition on."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from spectralzoo.physics.minerals import BinBasis
from spectralzoo.simulation.rock.examples import Example, as_scanned, with_white_noise
from spectralzoo.transforms.rock import RescaleBinsd
from spectralzoo.workflows.rock.labelled import labelled_slices
from spectralzoo.workflows.rock.method import Method
from spectralzoo.workflows.rock.simulated import SimulatedScans

CALIBRATION_SCANS = 16


def scoring_examples(
    core: str | Path | None,
    labels: str | Path | None,
    method: Method,
    simulated: SimulatedScans,
    phantom: str,
    scans: int,
    added_noise: float,
) -> list[Example]:
    """A user's labelled core, or else the fixed test set of a kind of phantom.

    Args:
        added_noise: The standard deviation of further, white noise, in the unit of the images.
    """
    if core is not None or labels is not None:
        examples = labelled_slices(core, labels, method)
    else:
        examples = [_for(method, as_scanned(scan)) for scan in simulated("test", phantom, scans)]
    return with_white_noise(examples, added_noise) if added_noise else examples


def scoring_facts(
    core: str | Path | None,
    method: Method,
    simulated: SimulatedScans,
    phantom: str,
    added_noise: float,
) -> dict[str, object]:
    """What ``metrics.json`` says of the examples and the method."""
    simulation = {"phantom": phantom, "photons": simulated.photons, "size": simulated.size}
    data = simulation if core is None else {"data": "labelled core"}
    return {**data, "method": method.name, "added_noise": added_noise}


def _for(method: Method, example: Example) -> Example:
    """An example in the scan's basis, as the method takes it and with the maps that it gives."""
    fractions = example["fractions"]
    maps = fractions.new_zeros(len(method.maps.materials), *fractions.shape[1:])
    maps[[0, *map(method.maps.materials.index, method.scan.materials[1:])]] = fractions
    return {"image": RescaleBinsd(method.scale)(example)["image"], "fractions": maps}


def calibrated_on_simulation(
    core: str | Path | None, method: Method, simulated: SimulatedScans, scans: int
) -> Method:
    """Give least squares what ``calibrate`` would measure, since hardening shifts every value.

    The regions are the inner pixels of each material, in scans that are not the test set's.
    A user's `core` is no simulation, and keeps the method as it is.
    """
    if core is not None or method.name == "network" or method.scan.is_measured:
        return method
    held_out = simulated("validation", "discs", min(scans, CALIBRATION_SCANS))
    images = np.stack([scan.hardened + scan.noise for scan in held_out], axis=1)
    is_pure = np.stack([scan.fractions == 1 for scan in held_out], axis=1)
    is_inner = ndimage.minimum_filter(is_pure, 3, axes=(2, 3))
    values = [
        images[:, inner].mean(axis=1, dtype=np.float64) if inner.any() else tabulated
        for inner, tabulated in zip(is_inner, method.scan.values, strict=True)
    ]
    return Method(method.name, BinBasis(method.scan.materials, np.array(values)))
