"""Time the helical projector beside RTK's, and ``locate`` on a scan of 4 GB."""

import tempfile
from functools import partial
from pathlib import Path

import nibabel
import numpy as np

from spectralzoo.io.masks import read_mask
from spectralzoo.io.rawdata_files import write_geometry, write_views
from spectralzoo.physics.cone_beam import Volume
from spectralzoo.physics.helix import Helix
from spectralzoo.simulation.rawdata import SimulatedRawData, attenuation, helix_around
from spectralzoo.simulation.torso import simulate_torso_scan
from tests.benchmarks.measure import command, measure
from tests.benchmarks.yardstick import median_seconds, print_heading, print_row
from tests.physics.phantoms import distances, grid_about

LESION_MM = 30


def main(unit, views=32, scan_gb=4.0):
    torso = simulate_torso_scan(10, pixel_mm=0.7)
    print_heading("Projector, 672 x 64 rays a view", "views/s", "RTK views/s", "x RTK")
    for slice_mm in (2.5, 1.0, 0.625):
        ours, rtk = rates(torso.repeat(round(20 / slice_mm), axis=0), 0.7, slice_mm, views)
        name = f"512 x 512, slices of {slice_mm} mm"
        print_row(name, f"{ours:.0f}", f"{rtk:.1f}", f"{ours / rtk:.1f}")

    helix = Helix(views=round(scan_gb * 1e9 / (4 * 672 * 64)))
    with tempfile.TemporaryDirectory() as name:
        rawdata, mask = _write_scan(Path(name), helix)
        read_mask(mask).shadow(helix.geometry()[:1])  # Compiles, as only a first use does.
        flags = {"input": rawdata, "mask": mask, "output_dir": Path(name, "located")}
        found = measure(partial(command, "rawdata_nodule_classification/locate", **flags))
    print_heading("locate, after importing MONAI", "units", "peak GB")
    figures = f"{found.seconds / unit:.1f}", f"{found.peak_gb:.2f}"
    print_row(f"{LESION_MM} mm lesion, {scan_gb:g} GB scan", *figures)


def rates(hu, pixel_mm, slice_mm, count):
    """Our views a second, and RTK's, through axial slices."""
    from tests.physics.rtk_peer import rtk_projector

    values = attenuation(hu).transpose(1, 2, 0)
    steps = [[0, pixel_mm, 0], [pixel_mm, 0, 0], [0, 0, slice_mm]]
    volume = Volume.upright(values, grid_about(0, values.shape, steps))
    helix = helix_around(volume, Helix())
    # Spread over a turn, since both are faster along some directions than along others.
    views = (helix.views - helix.views_per_turn) // 2
    views += np.arange(count) * helix.views_per_turn // count
    ours = SimulatedRawData([volume], helix.geometry())
    ours.read(views[:1])
    rtk_projector(volume, helix, views[:1])()
    seconds = median_seconds(partial(ours.read, views), 3, 0)
    return count / seconds, count / median_seconds(rtk_projector(volume, helix, views), 1, 0)


def _write_scan(folder, helix):
    """Noise for raw data, and a ball's mask on the grid of a whole CT."""
    rawdata, geometry = folder / "rawdata.nii", helix.geometry()
    noise = np.random.default_rng(0).random((64, helix.rows, helix.channels), np.float32)
    with write_views(rawdata, geometry.detector, range(helix.views), np.float32, "noise") as write:
        for first in range(0, helix.views, len(noise)):
            write(noise[: helix.views - first])
    write_geometry(rawdata, helix, {})

    voxels, steps = np.zeros((512, 512, 300), np.uint8, order="F"), np.diag([0.7, 0.7, 1])
    ball = distances((50, 50, 40), grid_about(0, (50, 50, 40), steps), 0) < LESION_MM / 2
    voxels[330:380, 280:330, 130:170] = ball
    affine = grid_about([0, 0, geometry.centres[:, 1].mean()], voxels.shape, steps)
    nibabel.save(nibabel.Nifti1Image(voxels, affine), folder / "mask.nii.gz")
    return rawdata, folder / "mask.nii.gz"
