import numpy as np
import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.workflows.slabs import SlabDataset


class CountingScan:
    """Slices filled with their own index, which counts its reads and fails at the end."""

    source = "scan"
    pixel_mm, voxel_ml, energies, notes = (1.0, 1.0), 0.001, (None,), ()

    def __init__(self, slices):
        self.volume = np.arange(slices, dtype=np.float32)[:, None, None] + np.zeros((2, 2), "f4")
        self.slices_read = 0

    def images(self, size):
        for start in range(0, len(self.volume), size):
            self.slices_read = start + size
            yield self.volume[start : start + size, None]
        raise InputError("the file is truncated")


def slabs(scan, **options):
    return SlabDataset("unused", batch_size=3).slabs(scan, **options)


def test_reading_stays_a_bounded_step_ahead():
    scan = CountingScan(1000)
    for slab in slabs(scan):
        assert scan.slices_read - slab["indices"][0] <= 32
        if slab["indices"][0] > 900:
            break


def test_chosen_slices_arrive_in_order_and_a_read_error_is_not_swallowed():
    seen = []
    with pytest.raises(InputError, match="truncated"):
        seen.extend(slabs(CountingScan(40), only={39, 0, 1, 2, 3, 17}))
    assert [index for slab in seen for index in slab["indices"]] == [0, 1, 2, 3, 17, 39]
    assert all(slab["image"][:, 0, 0, 0].tolist() == slab["indices"] for slab in seen)
