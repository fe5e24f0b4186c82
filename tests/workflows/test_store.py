import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.workflows.store import OutputStore


def write_case(root, recipe, identity="a1", names=("air", "dicom/bone")):
    with OutputStore(root).claim("CT", identity) as folder:
        if not folder.is_current(recipe):
            with folder.replace(recipe) as empty:
                for name in names:
                    (empty / name).parent.mkdir(exist_ok=True)
                    (empty / name).write_text(recipe)
    return folder.path


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_new_result_leaves_nothing_of_the_old_one_but_keeps_the_users_files(tmp_path):
    case = write_case(tmp_path, "old")
    (case / "notes.txt").write_text("mine")
    (case / "dicom/index.txt").write_text("mine too")
    (case / "link").symlink_to(tmp_path / "nowhere")

    assert write_case(tmp_path, "new", names=["fat"]) == case
    assert contents(case) == {"fat": "new", "notes.txt": "mine", "dicom/index.txt": "mine too"}
    assert (case / "link").is_symlink()


def test_an_edited_output_is_set_aside_even_if_its_size_is_unchanged(tmp_path):
    case = write_case(tmp_path, "old")
    (case / "air").write_text("own")
    write_case(tmp_path, "new")
    assert contents(case) == {"air": "new", "dicom/bone": "new", "kept_1/air": "own"}


def test_a_case_that_was_moved_and_linked_back_is_replaced_where_it_lies(tmp_path):
    moved = write_case(tmp_path / "out", "old").rename(tmp_path / "moved")
    (tmp_path / "out/CT").symlink_to(moved)
    write_case(tmp_path / "out", "new")
    assert contents(tmp_path / "out/CT") == contents(moved) == {"air": "new", "dicom/bone": "new"}


def test_a_missing_output_is_written_again(tmp_path):
    case = write_case(tmp_path, "one")
    (case / "air").unlink()
    assert contents(write_case(tmp_path, "one"))["air"] == "one"


def test_inputs_of_one_name_keep_their_own_folders_across_runs(tmp_path):
    first = write_case(tmp_path, "first", identity="a1")
    second = write_case(tmp_path, "second", identity="b2")
    assert write_case(tmp_path, "again", identity="b2") == second
    assert (contents(first)["air"], contents(second)["air"]) == ("first", "again")


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "CT").mkdir()
    (tmp_path / "CT/air").write_text("mine")
    assert contents(write_case(tmp_path, "ours"))["air"] == "ours"
    assert contents(tmp_path / "CT") == {"air": "mine"}


def test_runs_at_the_same_time_each_get_a_whole_case(tmp_path):
    def run(number):
        return write_case(tmp_path, f"recipe {number % 4}", identity=f"a{number % 4}")

    with ThreadPoolExecutor(8) as pool:
        cases = set(pool.map(run, range(16)))
    assert sorted(contents(case)["dicom/bone"] for case in cases) == [
        f"recipe {number}" for number in range(4)
    ]


def test_a_kill_before_any_step_of_a_replacement_loses_nothing(tmp_path, monkeypatch):
    root = tmp_path / "live"
    (write_case(root, "old") / "notes.txt").write_text("mine")
    snapshots, is_copying = [], False

    def after_snapshot(step):
        def wrapped(*args, **kwargs):
            nonlocal is_copying
            if not is_copying:
                is_copying = True
                snapshots.append(shutil.copytree(root, tmp_path / str(len(snapshots))))
                is_copying = False
            return step(*args, **kwargs)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("mkdir", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, after_snapshot(getattr(os, name)))
        write_case(root, "new")

    assert len(snapshots) >= 10
    for killed in snapshots:
        ours = {name: text for name, text in contents(killed / "CT").items() if text != "mine"}
        assert ours in [{}, *({"air": text, "dicom/bone": text} for text in ("old", "new"))]
        write_case(killed, "new")
        assert contents(killed) == {"CT/air": "new", "CT/dicom/bone": "new", "CT/notes.txt": "mine"}


def test_a_published_file_is_replaced_only_while_it_is_ours(tmp_path):
    store = OutputStore(tmp_path)
    for text in ("first", "second"):
        with store.publish("cohort.csv") as path:
            path.write_text(text)
    assert (tmp_path / "cohort.csv").read_text() == "second"

    (tmp_path / "cohort.csv").write_text("second, with my column")
    with pytest.raises(InputError, match=r"cohort\.csv"), store.publish("cohort.csv") as path:
        path.write_text("third")
    assert (tmp_path / "cohort.csv").read_text() == "second, with my column"
