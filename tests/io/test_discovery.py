"""From an input path to named cases."""

import os
import re
import shutil

import pytest

from spectralzoo.io import limits
from spectralzoo.io.discovery import find_cases, open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.maps import MapSpec, open_writer
from tests.io.synthetic import assert_true_to_position, ct_series, save, save_nifti


def names(path):
    return {case.source: case.name for case in find_cases(path).cases}


@pytest.mark.parametrize(
    ("folder", "name"),
    [("20240101", "20240101"), ("scan #1 (é)", "scan_1_é"), ("a,b", "a_b"), ("NUL", "NUL_")],
)
def test_one_scan_is_named_after_its_path(tmp_path, folder, name):
    for path in (save(tmp_path / folder, ct_series()), save_nifti(tmp_path / f"{folder}.nii.gz")):
        inventory = find_cases(path)
        assert ([case.name for case in inventory.cases], inventory.is_cohort) == ([name], False)
        assert_true_to_position(inventory.cases[0].open())


def test_names_in_a_tree_are_safe_distinct_and_stable(tmp_path):
    save(tmp_path / "p1/CT", ct_series())
    before = names(tmp_path)
    for twin in ("p2/CT", "p1_CT", "p1 CT", "P1/ct", "é" * 120 + "/a", "é" * 120 + "/b"):
        shutil.copytree(tmp_path / "p1/CT", tmp_path / twin, dirs_exist_ok=True)
    save_nifti(tmp_path / "p1/CT.nii")
    save_nifti(tmp_path / "p1/CT.nii.gz")
    after = names(tmp_path)
    assert before.items() <= after.items()
    assert len({name.casefold() for name in after.values()}) == len(after) >= 8
    assert all(re.fullmatch(r"\w[\w.-]*", name) for name in after.values())
    assert all(len(name.encode()) < 120 and "Doe" not in name for name in after.values())


def test_identity_follows_the_input_and_fingerprint_its_files(tmp_path):
    folder = save(tmp_path / "p1/CT", ct_series())
    shutil.copytree(folder, tmp_path / "p2/CT")
    (tmp_path / "link").symlink_to(folder)
    first, twin, linked = (find_cases(tmp_path / p).cases[0] for p in ("p1/CT", "p2/CT", "link"))
    assert first.name == twin.name
    assert twin.identity != first.identity == linked.identity

    (folder / "notes.txt").write_text("unrelated")
    assert find_cases(folder).cases[0].fingerprint == first.fingerprint
    os.utime(folder / "002.dcm", (0, 0))
    (changed,) = find_cases(folder).cases
    assert changed.identity == first.identity
    assert changed.fingerprint != first.fingerprint


def test_the_output_folder_and_our_results_are_not_scans(tmp_path):
    scan = open_scan(save_nifti(tmp_path / "ct.nii"))
    save_nifti(tmp_path / "out/anything.nii")
    with open_writer("nifti", scan, tmp_path / "old", [MapSpec("low", "HU", "", True)]) as writer:
        writer.write(scan.read()[None])
    inventory = find_cases(tmp_path, exclude=tmp_path / "out")
    assert [case.source.name for case in inventory.cases] == ["ct.nii"]
    assert inventory.skipped == {"earlier result of ours": 1}
    assert_true_to_position(open_scan(tmp_path / "old/low.nii.gz"))
    assert len(find_cases(tmp_path, exclude=tmp_path).cases) == 2


def test_links_are_followed_once_and_a_dangling_one_is_a_failed_case(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "linked").symlink_to(save(tmp_path / "elsewhere", ct_series()))
    (root / "loop").symlink_to(root)
    (root / "gone.nii").symlink_to(tmp_path / "nowhere.nii")
    gone, linked = find_cases(root).cases
    assert_true_to_position(linked.open())
    with pytest.raises(InputError, match=r"gone\.nii: No such file"):
        gone.open()


def test_nothing_to_read_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent: No such file"):
        find_cases(tmp_path / "absent")
    with pytest.raises(InputError, match=r"holds no CT scan to read \(it is empty\)"):
        find_cases(tmp_path)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    with pytest.raises(InputError, match="more than the limit of 3 files"):
        find_cases(save(tmp_path, ct_series()))


def test_open_scan_wants_exactly_one_and_says_why_there_are_more(tmp_path):
    with pytest.raises(InputError, match=r"holds 2 scans .* between z = 4 and 8 mm"):
        open_scan(save(tmp_path, ct_series([0, 2, 4, 8, 10])))


def test_a_table_gives_ids_voltages_and_series(tmp_path):
    save_nifti(tmp_path / "scans/a.nii")
    save(tmp_path / "scans/b", ct_series(SeriesNumber=2) + ct_series(SeriesNumber=3, offset=100))
    table = tmp_path / "lists/cohort.csv"
    table.parent.mkdir()
    table.write_text(
        "id,image,kvp,series\n007,../scans/a.nii,100,\n7,..\\scans\\a.nii,NA,NA\nNA,../scans/b,,3.0\n"
        f"=1+1,{tmp_path}/scans/b,80,2\n"
    )
    inventory = find_cases(table)
    assert inventory.is_cohort
    assert [case.id for case in inventory.cases] == ["007", "7", "NA", "=1+1"]
    assert len({case.name for case in inventory.cases}) == 4
    assert inventory.cases[0].fingerprint != inventory.cases[1].fingerprint
    scans = [case.open() for case in inventory.cases]
    assert [scan.energy and scan.energy.value for scan in scans] == [100, None, 120, 80]
    assert scans[3].notes == ["The table's 80 kVp replaces the header's 120kVp."]
    for scan, offset in zip(scans, (0, 0, 100, 0), strict=True):
        assert_true_to_position(scan, offset)


def test_a_bad_row_is_a_case_that_fails_alone(tmp_path):
    save_nifti(tmp_path / "a.nii")
    (tmp_path / "t.csv").write_text("image,kvp\n,120\nb.nii,\na.nii,high\na.nii,1200\na.nii,\n")
    *bad, good = cases = find_cases(tmp_path / "t.csv").cases
    assert len({case.name for case in cases}) == 5
    assert_true_to_position(good.open())
    messages = ["row 2: image is empty", r"b\.nii: No such", "row 4: kvp 'high'", "no tube voltage"]
    for case, message in zip(bad, messages, strict=True):
        with pytest.raises(InputError, match=message):
            case.open()
