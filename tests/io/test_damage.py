"""Damaged DICOM series, tables and bases give a right result, or one line."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectralzoo.physics
from spectralzoo.io.discovery import find_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.rois import read_rois
from spectralzoo.workflows.decomposer import patient_basis
from tests.io.synthetic import assert_true_to_position, ct_series, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's, on each odd value
seeded = settings(max_examples=80, derandomize=True, deadline=None, database=None)
shares = st.floats(0, 1, exclude_max=True)
edits = st.lists(st.tuples(shares, st.binary(max_size=2)), min_size=1, max_size=3)
BASIS = Path(spectralzoo.physics.__file__).with_name("basis_files") / "routine.yaml"
ROWS = [["x_mm", "y_mm", "z_mm", "radius_mm"], [1.5, -20, 30, 4], [7, 8.25, -9, 10]]


def edited(content, changes):
    """Each change replaces one byte with none, one or two."""
    content = bytearray(content)
    for share, replacement in changes:
        place = int(share * len(content))
        content[place : place + 1] = replacement
    return bytes(content)


def readable_scans(change, index):
    """Each scan that opens in a series of five, one of whose files was changed."""
    with tempfile.TemporaryDirectory() as name:
        path = save(Path(name), ct_series(np.arange(5) * 2.5)) / f"{index:03d}.dcm"
        path.write_bytes(change(path.read_bytes()))
        with suppress(InputError):
            inventory = find_cases(Path(name))
            for case in inventory.cases:
                with suppress(InputError):
                    scan = case.open()
                    scan.read()
                    yield scan, inventory


def test_the_intact_series_is_read():
    assert [scan.shape[0] for scan, _ in readable_scans(lambda whole: whole, 0)] == [5]


@seeded
@given(shares, st.integers(0, 4))
def test_a_series_with_a_cut_file_is_never_silently_shorter(share, index):
    for scan, inventory in readable_scans(lambda whole: whole[: int(share * len(whole))], index):
        assert_true_to_position(scan)
        assert scan.notes or inventory.skipped


@seeded
@given(edits, st.integers(0, 4))
def test_a_series_with_changed_bytes_is_read_or_refused(changes, index):
    for scan, _ in readable_scans(lambda whole: edited(whole, changes), index):
        assert np.isfinite(scan.read()).all()
        assert np.isfinite(scan.index_to_lps).all()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, book = tmp_path_factory.mktemp("tables"), openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(folder / "rois.xlsx")
    (folder / "rois.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in ROWS))
    return folder


@pytest.mark.parametrize("name", ["rois.csv", "rois.xlsx"])
def test_the_intact_table_is_read(tables, name):
    assert [roi.radius_mm for roi in read_rois(tables / name)] == [4, 10]


@pytest.mark.parametrize("name", ["rois.csv", "rois.xlsx"])
@seeded
@given(changes=edits)
def test_a_damaged_table_gives_usable_regions_or_one_line(tables, name, changes):
    path = tables / f"damaged_{name}"
    path.write_bytes(edited((tables / name).read_bytes(), changes))
    with suppress(InputError):
        radii = [roi.radius_mm for roi in read_rois(path)]
        assert radii == [4, 10] if name.endswith("xlsx") else min(radii) > 0


def test_the_intact_basis_is_read(tables):
    path = tables / "intact.yaml"
    path.write_bytes(BASIS.read_bytes())
    np.testing.assert_array_equal(patient_basis(path).pair_hu, patient_basis("routine").pair_hu)


@seeded
@given(edits)
def test_a_damaged_basis_gives_finite_values_or_one_line(tables, changes):
    path = tables / "basis.yaml"
    path.write_bytes(edited(BASIS.read_bytes(), changes))
    with suppress(InputError):
        assert np.isfinite(patient_basis(path).pair_hu).all()
