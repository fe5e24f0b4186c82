import pytest
import torch

from spectralzoo.transforms.sinograms import RandomTurnd, filter_window

ANGLES = torch.pi * torch.arange(24)[:, None] / 24


def disc(radius, distance=0.0):
    """The following crop of a disc of water."""
    offsets = torch.arange(40) - 19.5 - distance * ANGLES.cos()
    return 0.04 * (radius**2 - offsets**2).clamp(min=0).sqrt()[None, None, None]


def test_the_filter_keeps_the_lesion_and_removes_what_sweeps_by():
    lesion, clutter = filter_window(disc(5)), filter_window(3 + disc(8, distance=60))
    # A ramp-filtered projection of a disc is its attenuation over pi: 1 / pi for water here.
    assert lesion[..., 18:22].numpy() == pytest.approx(1 / torch.pi, rel=0.05)
    assert clutter[0, -1, ..., 12:28].abs().max() < 0.15 / torch.pi


def test_a_turned_window_is_the_sinogram_of_a_turned_lesion():
    torch.manual_seed(0)
    turned = RandomTurnd(following=True)({"raw": disc(4, distance=9).expand(8, -1, -1, -1, -1)})
    windows = turned["raw"][:, 0, 0]
    offsets = windows @ (torch.arange(40) - 19.5) / windows.sum(dim=-1)
    waves = torch.hstack([ANGLES.cos(), ANGLES.sin()])
    places = offsets @ waves / 12
    assert (places @ waves.T - offsets).abs().max() < 0.1
    assert places.norm(dim=1).numpy() == pytest.approx(9, abs=0.1)
    assert places.std(dim=0).min() > 3
