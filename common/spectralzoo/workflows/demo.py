"""Write the simulated inputs of ``make demo`` and the tutorials."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import tifffile
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError
from spectralzoo.io.tables import write_table
from spectralzoo.simulation import samples
from spectralzoo.simulation.torso import simulate_torso_scan
from spectralzoo.workflows.failures import describe
from spectralzoo.workflows.store import OutputStore

_FIELD_OF_VIEW_MM = 409.6
_SLICE_MM = 5.0


def write_torso_scan(path: Path, slices: int = 48, size: int = 512, seed: int = 0) -> None:
    """Write a simulated torso at 120 kVp as a NIfTI file of whole HU."""
    pixel_mm = _FIELD_OF_VIEW_MM / size
    neck_to_waist = simulate_torso_scan(slices, size=size, pixel_mm=pixel_mm, seed=seed)
    _save_volume(path, neck_to_waist[::-1], pixel_mm, _SLICE_MM)


def write_torso(folder: Path, slices: int = 48) -> None:
    """``torso.nii.gz``: a routine scan."""
    write_torso_scan(folder / "torso.nii.gz", slices)


def write_rods(folder: Path, slices: int = 4) -> None:
    """``low.nii.gz`` and ``high.nii.gz`` of a rod phantom, and ``rois.csv`` inside its rods."""
    for name, hu in zip(("low", "high"), samples.rod_phantom(256, 0.8, slices), strict=True):
        _save_volume(folder / f"{name}.nii.gz", hu, 0.8, _SLICE_MM)
    header = ["material", "x_mm", "y_mm", "z_mm", "radius_mm", "mg_ml"]
    rows = [(name, x, y, 0, samples.ROD_RADIUS_MM - 4, mg_ml) for name, x, y, mg_ml in samples.RODS]
    write_table(folder / "rois.csv", (dict(zip(header, row, strict=True)) for row in rows))


def write_core(folder: Path, slices: int = 4) -> None:
    """One TIFF stack for each energy bin of a sandstone core, in 1/cm."""
    from spectralzoo.physics.minerals import BinBasis, mineral
    from spectralzoo.simulation.rock.phantoms import grain_pack
    from spectralzoo.simulation.rock.scanner import MicroCT

    minerals = {name: mineral(name) for name in ("quartz", "calcite", "pyrite")}
    scanner = MicroCT(BinBasis.tabulated(minerals, [(20, 30), (30, 40), (40, 50)]))
    rng = np.random.default_rng(3)
    scans = scanner.scan([grain_pack(rng, scanner.size, 3) for _ in range(slices)], rng)
    for index, stack in enumerate(np.stack([s.hardened + s.noise for s in scans], axis=1), 1):
        tifffile.imwrite(folder / f"bin_{index}.tif", stack, photometric="minisblack")


def write_nodules(folder: Path, cases: int = 80) -> None:
    """``cases.csv``, with crops and masks of nodules whose label depends on size and on chance."""
    rng, rows = np.random.default_rng(0), []
    for index in range(cases):
        label, name = index % 2, f"nodule_{index}"
        diameter_mm = round(rng.uniform(7, 18) if label else rng.uniform(4, 10), 1)
        files = {"image": f"{name}.nii.gz", "mask": f"{name}_mask.nii.gz"}
        for file, volume in zip(
            files.values(), samples.lung_nodule(diameter_mm, index), strict=True
        ):
            _save_volume(folder / file, volume, 1.0, 1.0)
        rows.append({"id": name, **files, "label": label, "diameter_mm": diameter_mm})
    write_table(folder / "cases.csv", rows)


def _save_volume(path: Path, volume: NDArray, pixel_mm: float, slice_mm: float) -> None:
    """Axial (slices, rows, columns) as whole numbers, with the first slice's centre at 0."""
    index_to_ras = np.diag([-pixel_mm, -pixel_mm, slice_mm, 1])
    index_to_ras[:2, 3] = (np.array(volume.shape[:0:-1]) - 1) / 2 * pixel_mm
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.rint(volume).astype(np.int16).T, index_to_ras), path)


WRITERS = {"torso": write_torso, "rods": write_rods, "core": write_core, "nodules": write_nodules}


def main(arguments: Sequence[str] | None = None) -> None:
    """Write one kind of input, unless that would replace a file that this command did not write."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=WRITERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, help="the number of slices, or of nodules")
    options = parser.parse_args(arguments)
    if options.count is not None and options.count < 1:
        parser.exit(2, f"error: --count is a whole number from 1 up, not '{options.count}'.\n")
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        store = OutputStore(options.folder)
        with TemporaryDirectory() as scratch:
            WRITERS[options.kind](Path(scratch), *filter(None, [options.count]))
            names = sorted(path.name for path in Path(scratch).iterdir())
            store.check_replaceable(*names, advice="choose another folder")
            for name in names:
                with store.publish(name) as path:
                    shutil.copyfile(Path(scratch, name), path)
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {describe(error) or error}\n")


if __name__ == "__main__":
    main()
