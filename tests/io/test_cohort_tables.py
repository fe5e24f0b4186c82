"""Every kind of cohort takes the rows of a table in the same way."""

from functools import partial

import numpy as np
import pytest
import tifffile

from spectralzoo.io.cores import find_cores
from spectralzoo.io.discovery import find_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.pairs import find_pairs, is_paired
from spectralzoo.io.rawdata import Placement, find_lesions, find_scans
from tests.io.synthetic import ct_series, save
from tests.io.test_pairs import write

scans_with_masks = partial(find_scans, mask=None, series=None, exclude=None)


@pytest.mark.parametrize(
    ("find", "columns", "first", "second"),
    [
        (find_cases, "image,kvp", "a.nii", "120"),
        (find_pairs, "low,high", "a.nii", "b.nii"),
        (find_cores, "image,remark", "core", ""),
        (scans_with_masks, "image,mask", "a.nii", "b.nii"),
        (partial(find_lesions, mask=None, placement=Placement()), "rawdata,mask", "a.nii", "b.nii"),
    ],
)
def test_a_row_with_an_empty_cell_is_one_failed_case(tmp_path, find, columns, first, second):
    write(tmp_path, ["a.nii", "b.nii"])
    (tmp_path / "core").mkdir()
    tifffile.imwrite(tmp_path / "core/bin_1.tif", np.ones((2, 8, 8), np.float32))
    good = f"{first},{second}"
    (tmp_path / "cases.csv").write_text(f"id,{columns}\n1,{good}\n2,,{second}\n1,{good}\n")
    cases = find(tmp_path / "cases.csv").cases
    assert [case.id for case in cases] == ["1", "2", "1"]
    assert [case.source.name for case in cases] == [first, "cases.csv", first]
    assert len({case.name for case in cases}) == 3
    with pytest.raises(InputError, match=r"row 3: \w+ is empty"):
        cases[1].open()


def test_na_is_no_series_and_no_mask(tmp_path):
    save(tmp_path / "ct", ct_series(np.arange(3) * 2.5))
    (tmp_path / "cases.csv").write_text("image,mask,series\nct,NA,NA\n")
    (case,) = scans_with_masks(tmp_path / "cases.csv").cases
    scan, mask = case.open()
    assert (scan.shape[0], mask) == (3, None)


def test_a_fault_in_a_table_of_pairs_is_named(tmp_path):
    (tmp_path / "pairs.csv").write_text("low,high\na.nii,b.nii\nc,d.nii,e.nii\n")
    with pytest.raises(InputError, match="row 3: has more cells than the header"):
        is_paired(tmp_path / "pairs.csv", None)
