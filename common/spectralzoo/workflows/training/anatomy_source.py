"""The slices that the simulator draws on: procedural ones, and real ones with their labels."""

import hashlib
import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from spectralzoo.io.anatomy import AnatomyScan, list_anatomy
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.files import replacing
from spectralzoo.physics.filters import suppress_noise
from spectralzoo.simulation.anatomy import Anatomy, Image, Mask
from spectralzoo.simulation.skeleton_rules import label_skeleton
from spectralzoo.simulation.torso import procedural_anatomy
from spectralzoo.workflows import ranks
from spectralzoo.workflows.training.labelling import complete_labels

# Raise this when a change to the labelling should make users' cached labels stale.
LABELS_VERSION = 1
# Neighbouring slices teach little more than one, and every slice is kept in memory.
MOST_SLICES_PER_SCAN = 32
VALIDATION_SEEDS, TEST_SEEDS = 1_000_000, 2_000_000

logger = logging.getLogger(__name__)


class AnatomySource:
    """Slices for training, validation and testing. Nothing is read or drawn before it is needed.

    Args:
        folders: routine CT with a manifest (see ``io.anatomy``), or None for procedural only.
        cache: the folder that keeps the labels, which take minutes to make.
        torsos: the number of procedural slices.
        labeller_steps: how long the network that labels the skeleton is trained.
    """

    def __init__(
        self,
        folders: str | Path | None,
        cache: str | Path,
        torsos: int,
        labeller_steps: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self.scans = list_anatomy(Path(folders)) if folders else []
        self.cache, self.torsos, self.labeller_steps = Path(cache), torsos, labeller_steps
        self.device = torch.device(device)

    def check_input(self, path: str | Path | None, high: str | Path | None) -> None:
        """Refuse ``--input`` and ``--input_high`` where they do not go with this or each other."""
        if path is None and high is not None:
            raise InputError("--input_high needs --input, the pair's low energy.")
        if path is not None and self.scans:
            raise InputError(
                "--anatomy feeds the simulator, which --input replaces; give only one."
            )

    def real(self) -> list[Anatomy]:
        """The real slices to train on."""
        return [anatomy for anatomy, held_out in self._labelled if not held_out]

    def procedural(self) -> list[Anatomy]:
        """The procedural slices to train on."""
        return procedural_anatomy(self.torsos, first_seed=0)

    def validation(self) -> list[Anatomy]:
        """The held-out patients or, with none, torsos that are not trained on."""
        return self._held_out() or procedural_anatomy(max(self.torsos // 10, 1), VALIDATION_SEEDS)

    def test(self) -> list[Anatomy]:
        """The held-out patients or, with none, torsos that no training has seen or chosen by."""
        return self._held_out() or procedural_anatomy(self.torsos, TEST_SEEDS)

    def _held_out(self) -> list[Anatomy]:
        return [anatomy for anatomy, held_out in self._labelled if held_out]

    @cached_property
    def _labelled(self) -> list[tuple[Anatomy, bool]]:
        if not self.scans:
            return []
        raw = [(scan, *piece) for scan in self.scans for piece in _read_slices(scan)]
        held_out = held_out_patients([scan.patient for scan, _, _ in raw])
        is_held_out = [scan.patient in held_out for scan, _, _ in raw]

        def anatomy(index: int, skeleton: Mask, certain: Mask) -> Anatomy:
            scan, hu, pixel_mm = raw[index]
            return Anatomy.from_arrays(
                hu,
                skeleton,
                certain,
                pixel_mm=pixel_mm,
                enhanced=scan.enhanced,
                patient=scan.patient,
            )

        digest = hashlib.sha256(repr((LABELS_VERSION, self.labeller_steps, is_held_out)).encode())
        for scan, hu, pixel_mm in raw:
            digest.update(repr((scan.enhanced, pixel_mm)).encode() + hu.round().tobytes())
        path = self.cache / f"skeleton-{digest.hexdigest()[:16]}.npz"
        if ranks.is_first() and not path.is_file():
            first = [
                anatomy(index, *label_skeleton(hu, pixel_mm, enhanced=scan.enhanced))
                for index, (scan, hu, pixel_mm) in enumerate(
                    tqdm(raw, "Applying rules", unit="slice")
                )
            ]
            _save_labels(
                path, complete_labels(first, is_held_out, self.labeller_steps, self.device)
            )
        ranks.wait()
        logger.info("Using the labels in %s; %d patients are held out", path, len(held_out))
        with np.load(path) as labels:
            indices = tqdm(range(len(raw)), "Preparing anatomy", unit="slice")
            return [(anatomy(i, *labels[f"arr_{i}"]), is_held_out[i]) for i in indices]


def held_out_patients(patient_of_slice: Sequence[str]) -> set[str]:
    """A fifth of the patients, chosen by a hash of their id; those with few slices come first."""
    counts = Counter(patient_of_slice)

    def rank(patient: str) -> tuple[bool, int]:
        return counts[patient] > len(patient_of_slice) / 20, zlib.crc32(patient.encode())

    if len(counts) < 2:
        raise InputError("Training needs at least two patients, so that one can be held out.")
    return set(sorted(counts, key=rank)[: max(len(counts) // 5, 1)])


def _read_slices(entry: AnatomyScan) -> Iterator[tuple[Image, float]]:
    """Denoised slices with square pixels, and the pixels' size in mm."""
    scan = open_scan(entry.path)
    stride = -(-scan.shape[0] // MOST_SLICES_PER_SCAN)
    pixel_mm = max(scan.pixel_mm)
    size = [
        round(n * step / pixel_mm) for n, step in zip(scan.shape[1:], scan.pixel_mm, strict=True)
    ]
    for slab in scan.slabs(stride):
        hu = torch.from_numpy(slab[None, :1]).clamp(min=-1024)
        hu = suppress_noise(functional.interpolate(hu, size, mode="bilinear", antialias=True))
        if (hu > -300).float().mean() > 0.01:
            yield hu[0, 0].numpy(), pixel_mm


def _save_labels(path: Path, slices: Sequence[Anatomy]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    masks = [
        torch.cat([anatomy.skeleton[0], anatomy.certainty[0]]).numpy() > 0.5 for anatomy in slices
    ]
    with replacing(path, unique=True) as partial:
        np.savez_compressed(partial, *masks)
