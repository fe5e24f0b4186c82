import numpy as np
import pytest

from spectralzoo.analysis.body import body_mask


@pytest.mark.parametrize("pixel_mm", [(0.7, 0.7), (0.5, 0.8), (1.5, 1.5)])
def test_lungs_gas_and_arms_are_body_but_table_and_blanket_are_not(pixel_mm):
    y, x = np.meshgrid(*(np.arange(-200, 200, step) for step in pixel_mm), indexing="ij")
    outline = np.hypot(x / 140, y / 100)
    trunk, arm = outline <= 1, np.hypot(x - 170, y) <= 24
    hu = np.full(x.shape, -1000.0)
    hu[(outline < 1.15) & (y < 0)] = -880  # blanket
    hu[(abs(x) < 180) & (y > 100) & (y < 150)] = 300  # the table's shell, touching the back
    hu[(abs(x) < 177) & (y > 103) & (y < 147)] = -930  # its foam
    hu[(abs(x) < 70) & (y > 160) & (y < 180)] = 200  # a solid rail under it
    hu[trunk | arm] = 30
    hu[np.hypot(abs(x) - 70, y) < 55] = -850  # lungs
    hu[np.hypot(x, y + 70) < 10] = -1000  # gas
    hu += np.random.default_rng(0).normal(0, 25, hu.shape)

    mask = body_mask(hu, pixel_mm)

    assert mask[trunk | arm].mean() > 0.999
    assert mask.sum() == pytest.approx((trunk | arm).sum(), rel=0.01)


def test_air_has_no_body_and_a_view_inside_the_body_is_all_body():
    assert not body_mask(np.full((65, 97), -1000.0), (0.8, 0.8)).any()
    assert body_mask(np.full((65, 97), 40.0), (0.8, 0.8)).all()
