import nibabel as nib
import numpy as np
import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.io.pairs import find_pairs


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        hu = np.random.default_rng(0).normal(-500, 300, (8, 8, 2)).astype(np.float32)
        nib.save(nib.Nifti1Image(hu, np.eye(4)), folder / name)


@pytest.mark.parametrize(
    "names",
    [
        ["a_low.nii", "a_high.nii", "b_LOW.nii", "b_HIGH.nii"],
        ["a/low.nii", "a/high.nii", "b/80kVp.nii", "b/Sn140kVp.nii"],
        ["low/a.nii", "high/a.nii", "low/b.nii", "high/b.nii"],
    ],
)
def test_a_folders_scans_find_their_partners(tmp_path, names):
    write(tmp_path, names)
    pairs = [case.open() for case in find_pairs(tmp_path).cases]
    found = [scan.source for pair in pairs for scan in (pair, pair.high)]
    assert found == [tmp_path / name for name in names]


def test_a_scan_without_a_partner_is_named(tmp_path):
    write(tmp_path, ["a_low.nii", "a_high.nii", "b_low.nii"])
    with pytest.raises(InputError, match=r"b_low\.nii: has no single partner"):
        find_pairs(tmp_path)
