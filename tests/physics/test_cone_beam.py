import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spectralzoo.io.discovery import open_scan
from spectralzoo.physics.cone_beam import Volume
from spectralzoo.physics.helix import Helix
from spectralzoo.simulation.rawdata import SimulatedRawData, helix_around
from spectralzoo.workflows.rawdata.simulate import attenuation_volume
from tests.physics.phantoms import ball_chords, cylinder_chords, distances, grid_about, rays

CENTRE = np.array([70.0, -45.0, 12.0])
HELIX = Helix(axis_x_mm=10, axis_y_mm=-5, first_angle=0.4, views_per_turn=7).covering(0, 24)
VIEWS = np.arange(HELIX.views)
VOXEL_MM = 0.6
GRIDS = {
    "plain": np.eye(3),
    "flipped, with oblong voxels": np.array([[0, -0.8, 0], [1.1, 0, 0], [0, 0, -1.3]]),
    "turned in its plane": Rotation.from_euler("z", 30, degrees=True).as_matrix(),
    "tilted gantry": np.array([[1, 0, 0], [0, 0.96, 0], [0, 0.28, 1]]),
}


def projected(steps, radius, axes=(1, 1, 1), shape=(130, 130, 124)):
    affine = grid_about(CENTRE, shape, VOXEL_MM * steps)
    filled = np.clip(0.5 + (radius - distances(shape, affine, CENTRE, axes)) / VOXEL_MM, 0, 1)
    volume = Volume.upright(filled.astype(np.float32), affine)
    return SimulatedRawData([volume], HELIX.geometry()).read(VIEWS)


@pytest.mark.parametrize("grid", GRIDS)
def test_a_ball_matches_the_closed_form(grid):
    found, exact = projected(GRIDS[grid], 30), ball_chords(*rays(HELIX, VIEWS), CENTRE, 30)
    # Rays that graze the ball measure the voxels' blur, and count only in the sum.
    assert found[exact > 30] == pytest.approx(exact[exact > 30], rel=0.01)
    assert found.sum() == pytest.approx(exact.sum(), rel=0.002)


def test_a_cylinder_matches_the_closed_form():
    found = projected(np.diag([1, 1, 20]), 30, axes=(1, 1, 0), shape=(110, 110, 14))
    exact = cylinder_chords(*rays(HELIX, VIEWS), CENTRE, 30)
    assert found[exact > 30] == pytest.approx(exact[exact > 30], rel=0.01)


def test_some_elements_read_as_they_do_in_the_whole_view():
    rng = np.random.default_rng(0)
    volume = Volume(
        rng.random((40, 50, 30), np.float32), grid_about(0, (40, 50, 30), np.eye(3) * 4)
    )
    rawdata = SimulatedRawData([volume], HELIX.geometry())
    rows, channels = rng.integers(64, size=(3, 2)), rng.integers(250, 420, size=(3, 9))
    views = np.array([3, 8, 9])
    whole = rawdata.read(views)[np.arange(3)[:, None, None], rows[..., None], channels[:, None]]
    assert rawdata.read_elements(views, rows, channels) == pytest.approx(whole, rel=1e-5)


def test_noise_is_that_of_counting_photons():
    disc = Volume(np.full((9, 9, 9), 0.02, np.float32), grid_about(0, (9, 9, 9), np.eye(3) * 20))
    clean, noisy = (SimulatedRawData([disc], HELIX.geometry(), n).read(VIEWS) for n in (0, 1e5))
    assert ((noisy - clean) * np.sqrt(1e5 * np.exp(-clean))).std() == pytest.approx(1, abs=0.01)
    assert np.isfinite(SimulatedRawData([disc], HELIX.geometry(), 1).read(VIEWS[:2])).all()


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_a_real_scan_agrees_with_rtk(shared_data):
    from tests.physics.rtk_peer import rtk_projector

    volume = attenuation_volume(open_scan(shared_data / "ct_test/chest_contrast"))
    helix = helix_around(volume, Helix())
    views = helix.views // 2 + np.array([-3000, -700, 290, 2111])
    ours = SimulatedRawData([volume], helix.geometry()).read(views)
    theirs = rtk_projector(volume, helix, views)()
    assert np.linalg.norm(ours - theirs) < 0.001 * np.linalg.norm(theirs)
    assert np.abs(ours - theirs).max() < 0.01 * theirs.max()
