from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spectralzoo.physics.cone_beam import Volume
from spectralzoo.physics.helix import Helix
from spectralzoo.physics.lesion_windows import FollowingCrop, Reduction, Shadow
from spectralzoo.physics.shadows import Lesion
from spectralzoo.simulation.rawdata import SimulatedRawData
from tests.physics.phantoms import ball_chords, dice, distances, grid_about, rays


def ball(centre, radius, steps):
    shape = tuple(int(2 * radius / step) + 4 for step in np.linalg.norm(steps, axis=0))
    affine = grid_about(np.add(centre, 0.2), shape, steps)
    return Lesion(distances(shape, affine, centre) < radius, affine)


@pytest.mark.parametrize("seed", range(12))
def test_the_mask_is_the_balls_shadow_and_no_view_is_lost(seed):
    rng = np.random.default_rng(seed)
    centre, radius = rng.uniform(-130, 130, 3), rng.uniform(6, 15)
    helix = Helix(
        pitch=rng.uniform(0.5, 1.5),
        first_angle=rng.uniform(0, 7),
        table_direction=["in", "out"][seed % 2],
        rotation=int(rng.choice([-1, 1])),
        channel_offset=rng.uniform(-2, 2),
        views_per_turn=11,
        axis_x_mm=rng.uniform(-20, 20),
    ).covering(centre[2] - radius, centre[2] + radius)
    turn = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1], 3)
    lesion, geometry = ball(centre, radius, turn * rng.uniform(0.6, 1.2, 3)), helix.geometry()

    exact = ball_chords(*rays(helix, range(helix.views)), centre, radius) > 0
    assert dice(lesion.shadow(geometry) > 0, exact) >= 0.95
    assert set(np.flatnonzero(exact.any(axis=(1, 2)))) <= set(lesion.views(geometry))


@pytest.mark.parametrize("direction", ["in", "out"])
def test_the_run_of_views_is_whole_and_short_at_the_full_rate(direction):
    helix = Helix(table_direction=direction).covering(-60, 60)
    views = ball([120, -60, 5], 10, np.eye(3)).views(helix.geometry())

    numbers = np.arange(views.start - 1, views.stop + 200, 200)
    seen = ball_chords(*rays(helix, [*numbers, views.stop]), [120, -60, 5], 10).any(axis=(1, 2))
    assert not seen[[0, -1]].any()
    assert 200 * seen.sum() > 0.8 * len(views)


def test_a_single_small_voxel_is_in_every_view_that_faces_it():
    speck = Lesion(np.ones((1, 1, 1), bool), grid_about([40, 0, 0], (1, 1, 1), np.eye(3) * 0.3))
    shadow = speck.shadow(Helix(views=20, views_per_turn=50, first_z_mm=7).geometry())
    assert shadow.any(axis=(1, 2)).all()


def test_a_flying_focal_spot_moves_the_shadow_as_it_moves_the_projection():
    helix = Helix(views=6, views_per_turn=6, pitch=0.2, first_z_mm=4)
    shifts = np.array([[0.01, 3, -8], [-0.01, -3, 8]] * 3)
    geometry = replace(helix.geometry(), shifts=shifts)
    lesion = ball([90, 30, 0], 8, np.eye(3) * 0.6)
    exact = ball_chords(*rays(helix, range(6), shifts), [90, 30, 0], 8)
    volume = Volume.upright(lesion.voxels, lesion.index_to_lps)
    assert dice(lesion.shadow(geometry) > 0, exact > 0) > 0.95
    assert dice(SimulatedRawData([volume], geometry).read(np.arange(6)) > 8, exact > 8) > 0.97
    assert dice(lesion.shadow(helix.geometry()) > 0, exact > 0) < 0.8


@pytest.mark.parametrize(("centre", "rotation"), [([0, 0, 0], 1), ([-140, 90, 30], -1)])
def test_the_following_crop_shows_a_ball_alike_in_every_view_wherever_it_lies(centre, rotation):
    lesion = ball(centre, 8, np.eye(3) * 0.4)
    geometry = Helix(rotation=rotation).covering(-40, 40).geometry()
    rawdata = SimulatedRawData([Volume.upright(lesion.voxels, lesion.index_to_lps)], geometry)
    window = FollowingCrop(views=6, rows=3, channels=25).cut(rawdata, lesion)
    squares = np.arange(-1, 2)[:, None] ** 2 + np.arange(-12, 13) ** 2
    assert np.abs(window - 2 * np.sqrt(np.maximum(64 - squares, 0)))[:, squares < 40].max() < 0.5
    assert not window[:, squares > 90].any()


def test_the_following_crop_is_a_parallel_sinogram():
    """Half a turn on, it shows the mirror image: the networks' filter and augmentation need it."""
    lesion, neighbour = ball([100, 50, 0], 3, np.eye(3)), ball([108, 56, 0], 3, np.eye(3) * 0.5)
    volume = Volume.upright(neighbour.voxels, neighbour.index_to_lps)
    rawdata = SimulatedRawData([volume], Helix().covering(0, 0).geometry())
    window = FollowingCrop(rows=1).cut(rawdata, lesion)[:, 0]
    offsets = window @ (np.arange(40) - 19.5) / window.sum(axis=1)
    harmonics = np.abs(np.fft.rfft(np.r_[offsets, -offsets])) / 24
    assert harmonics[1] == pytest.approx(10, abs=0.2)
    assert np.delete(harmonics, 1).max() < 0.15


def test_the_papers_reduction_takes_one_view_in_eight_at_half_size():
    geometry = Helix(views_per_turn=200).covering(-20, 20).geometry()
    shadow = Shadow(lesion := ball([60, 0, 0], 10, np.eye(3)), geometry)
    views = np.array(lesion.views(geometry)[::8])
    reduced = Reduction(views=len(views)).cut(shadow, lesion)
    halved = shadow.read(views)[..., 80:-80].reshape(-1, 32, 2, 256, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(reduced, halved, atol=1e-6)
