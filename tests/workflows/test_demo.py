import pytest

from spectralzoo.io.discovery import find_cases
from spectralzoo.io.tables import read_table
from spectralzoo.workflows import demo


def test_a_users_file_is_never_replaced(tmp_path, capsys):
    (tmp_path / "cases.csv").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        demo.main(["nodules", str(tmp_path), "--count", "1"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "cases.csv was not written by spectralzoo" in line
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("cases.csv", "mine")]


def test_a_second_run_replaces_the_first_and_the_folder_is_an_input(tmp_path):
    for count in "12":
        demo.main(["nodules", str(tmp_path), "--count", count])
    assert len(read_table(tmp_path / "cases.csv").rows) == 2
    inventory = find_cases(tmp_path)
    assert (len(inventory.cases), sum(inventory.skipped.values())) == (4, 1)
