import numpy as np
import pytest

from spectralzoo.analysis.regions import locate_disc

SHAPE = (10, 60, 50)


def tilted_grid(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[0, 0, 0.8, -20], [0, 0.5 * cos, 0, 7], [5, 0.5 * sin, 0, -100], [0, 0, 0, 1]])


@pytest.mark.parametrize("tilt", [0, 20])
def test_a_disc_is_round_in_millimetres_and_lies_on_the_nearest_slice(tilt):
    grid = tilted_grid(tilt)
    normal = np.cross(grid[:3, 1], grid[:3, 2]) / 0.4
    on_slice = (grid @ [4, 30, 20, 1])[:3]

    disc = locate_disc(on_slice + 2 * normal, 8.1, grid, SHAPE)

    assert disc.slice_index == 4
    assert (disc.rows.min(), disc.rows.max()) == (30 - 16, 30 + 16)
    assert (disc.columns.min(), disc.columns.max()) == (20 - 10, 20 + 10)
    assert [disc.rows.mean(), disc.columns.mean()] == pytest.approx([30, 20])


def test_a_disc_smaller_than_a_pixel_takes_the_nearest_one():
    grid = tilted_grid(0)
    disc = locate_disc((grid @ [1, 2.4, 2.6, 1])[:3], 0.1, grid, SHAPE)
    assert (disc.slice_index, *disc.rows, *disc.columns) == (1, 2, 3)


@pytest.mark.parametrize("index", [(-1, 5, 5), (10, 5, 5), (2, 60, 5), (2, 5, -1)])
def test_a_centre_outside_the_volume_is_refused(index):
    grid = tilted_grid(0)
    with pytest.raises(ValueError, match="outside the scan"):
        locate_disc((grid @ [*index, 1])[:3], 5, grid, SHAPE)
