import pytest

from spectralzoo.workflows.demo import write_torso_scan


@pytest.fixture
def torso(tmp_path):
    """A small simulated scan, as a NIfTI file."""
    path = tmp_path / "scans/torso.nii.gz"
    write_torso_scan(path, slices=3, size=96)
    return path


@pytest.fixture
def cohort(tmp_path):
    """Three small scans of one file name and of different lengths, in folders p1 to p3."""
    for seed in (1, 2, 3):
        write_torso_scan(tmp_path / f"cohort/p{seed}/CT.nii.gz", 2 * seed, size=48, seed=seed)
    return tmp_path / "cohort"
