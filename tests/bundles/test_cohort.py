"""The inference command on many scans, and on a second run."""

import csv
import json
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from spectralzoo.workflows import cohort as cohort_module
from spectralzoo.workflows.demo import write_torso_scan
from tests.bundles.driver import arguments
from tests.conftest import ROOT

DECOMPOSE = "mmdx_decomposition/inference"
BUNDLE = ROOT / "bundles/mmdx_decomposition"


def read_rows(folder):
    with (folder / "cohort.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(folder):
    """Every visible file's bytes, by relative name."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("[!.]*")}
    return {name: p.read_bytes() for name, p in files.items() if p.is_file() and name[0] != "."}


def assert_only_whole_cases(folder, undisturbed):
    found = results(folder)
    present = {path.name for path in folder.iterdir()}
    assert found == {
        name: data for name, data in undisturbed.items() if name.split("/")[0] in present
    }


def test_a_bad_case_is_reported_and_the_others_finish(run_config, cohort, tmp_path):
    broken = cohort / "p1/CT.nii.gz"
    broken.write_bytes(broken.read_bytes()[:-500])
    table = cohort / "cases.csv"
    table.write_text("id,image\n007,p1/CT.nii.gz\n=1+1,p3/CT.nii.gz\n<b>,p2/CT.nii.gz\nNA,gone\n")
    out = tmp_path / "out"

    assert "2 of 4 cases failed" in run_config(DECOMPOSE, input=table, output_dir=out).error

    rows = read_rows(out)
    assert [row["id"] for row in rows] == ["007", "'=1+1", "<b>", "NA"]
    assert [row["status"] for row in rows] == ["failed", "ok", "ok", "failed"]
    assert str(broken) in rows[0]["reason"]
    assert {path.name for path in out.glob("*/")} == {row["case"] for row in rows[1:3]}
    page = (out / "cohort.html").read_text()
    assert f"&lt;b&gt;: {rows[2]['case']}</a>" in page
    assert "<b>" not in page
    for row in rows[1:3]:
        summary = json.loads((out / row["case"] / "summary.json").read_text())
        assert float(row["volumes_ml.muscle"]) == summary["volumes_ml"]["muscle"]
        assert f'src="./{row["case"]}/preview.png"' in page


def test_an_error_of_ours_on_one_scan_does_not_stop_the_others(run_config, cohort, tmp_path):
    fail_on_p2 = "$lambda slab: slab if 'p2/CT' not in slab['source'] else 1 / 0"
    outcome = run_config(DECOMPOSE, input=cohort, output_dir=tmp_path, postprocessing=fail_on_p2)
    assert "1 of 3 cases failed" in outcome.error
    assert "ZeroDivisionError" in read_rows(tmp_path)[1]["reason"]
    assert [row["status"] for row in read_rows(tmp_path)] == ["ok", "failed", "ok"]


def test_a_later_run_redoes_only_what_changed(run_config, cohort, tmp_path):
    out, weights = cohort / "out", tmp_path / "model.pt"  # Our maps must not become cases.
    shutil.copy(BUNDLE / "models/model.pt", weights)

    def redone(**flags):
        def times():
            return {p.parent.name[:2]: p.stat().st_mtime_ns for p in out.glob("*/summary.json")}

        before = times()
        assert run_config(DECOMPOSE, input=cohort, output_dir=out, **flags).status == 0
        return sorted(name for name, written in times().items() if before.get(name) != written)

    assert redone() == ["p1", "p2", "p3"]
    assert redone(weights=weights, device="cpu") == []
    write_torso_scan(cohort / "p2/CT.nii.gz", 2, size=48, seed=9)
    assert redone() == ["p2"]
    assert redone(kvp=100) == ["p1", "p2", "p3"]
    state = torch.load(weights)
    torch.save({k: 0.5 * v if v.is_floating_point() else v for k, v in state.items()}, weights)
    assert redone(kvp=100, weights=weights) == ["p1", "p2", "p3"]


def test_scans_of_one_name_get_their_own_folders_in_separate_runs(run_config, cohort, tmp_path):
    out = tmp_path / "out"
    run_config(DECOMPOSE, input=cohort / "p1/CT.nii.gz", output_dir=out)
    first = results(out / "CT")
    run_config(DECOMPOSE, input=cohort / "p2/CT.nii.gz", output_dir=out)
    assert results(out / "CT") == first
    assert len(list(out.glob("CT*/summary.json"))) == 2


def test_a_misspelt_format_is_refused_before_any_case(run_config, cohort, tmp_path):
    outcome = run_config(DECOMPOSE, input=cohort, output_dir=tmp_path / "out", output_format="nii")
    assert outcome.error.startswith("error: --output_format nii is unknown")
    assert not (tmp_path / "out").exists()


def test_a_users_cohort_csv_is_refused_before_any_work(run_config, cohort):
    table = cohort / "cohort.csv"
    table.write_text("image\np1/CT.nii.gz\n")
    before = results(cohort)
    assert str(table) in run_config(DECOMPOSE, input=table, output_dir=cohort).error
    assert results(cohort) == before


@pytest.mark.parametrize("fit", [0, 2], ids=["no room", "room for the smaller cases"])
def test_a_full_disk_leaves_whole_cases_and_the_next_run_ends(run_config, cohort, tmp_path, fit):
    run_config(DECOMPOSE, input=cohort, output_dir=tmp_path / "undisturbed")
    undisturbed, out = results(tmp_path / "undisturbed"), tmp_path / "out"

    # A limit on file size fails writes as a full disk does, and needs no privileges.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    whole_cases = (tmp_path / "undisturbed").glob("*/")
    needs = sorted(max(map(len, results(case).values())) for case in whole_cases)
    resource.setrlimit(resource.RLIMIT_FSIZE, ([0, *needs][fit], limits[1]))
    try:
        outcome = run_config(DECOMPOSE, input=cohort, output_dir=out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert "File too large" in outcome.error
    cases = list(out.glob("*/"))
    assert len(cases) == fit
    assert all(results(case) == results(tmp_path / "undisturbed" / case.name) for case in cases)
    assert run_config(DECOMPOSE, input=cohort, output_dir=out).status == 0
    assert results(out) == undisturbed


def test_a_cohort_killed_again_and_again_ends_as_an_undisturbed_one(run_config, cohort, tmp_path):
    write_torso_scan(cohort / "p4/CT.nii.gz", slices=40, size=48)
    run_config(DECOMPOSE, input=cohort, output_dir=tmp_path / "undisturbed")
    undisturbed, out = results(tmp_path / "undisturbed"), tmp_path / "out"
    flags = ["--config_file", BUNDLE / "configs/inference.json", "--input", cohort]
    command = [sys.executable, "-m", "monai.bundle", "run", *flags, "--output_dir", out]

    # While maps are written, as a case appears, and between a case's maps and its summary.
    moments = {"p1*": ".p1*/air.nii.gz", "p2*": "p2*", "p3*": ".p3*/preview.png"}
    for at_the_latest, moment in moments.items():
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not [*out.glob(moment), *out.glob(at_the_latest)]:
                time.sleep(0.002)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert_only_whole_cases(out, undisturbed)

    assert run_config(DECOMPOSE, input=cohort, output_dir=out).status == 0
    assert results(out) == undisturbed
    assert not list(out.glob(".*/"))


def test_ctrl_c_keeps_the_finished_cases_and_leaves_no_half_one(
    run_config, cohort, tmp_path, monkeypatch, request
):
    # A shell starts a background job with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    write_json = cohort_module.write_json

    def interrupt_the_second(path, entries):
        if "p2" in path.parent.name:
            signal.raise_signal(signal.SIGINT)
        write_json(path, entries)

    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(cohort_module, "write_json", interrupt_the_second)
        outcome = run_config(DECOMPOSE, input=cohort, output_dir=out)
    assert (outcome.status, outcome.stderr) == (130, "Interrupted.\n")
    assert [path.name[:2] for path in out.glob("*/")] == ["p1"]
    assert run_config(DECOMPOSE, input=cohort, output_dir=out).stdout.count("Up to date") == 1
    assert [row["status"] for row in read_rows(out)] == ["ok"] * 3


def test_two_commands_at_once_do_each_case_once(run_config, cohort, tmp_path):
    write_torso_scan(cohort / "p4/CT.nii.gz", slices=40, size=48)
    out = tmp_path / "out"
    command = [sys.executable, "-m", "monai.bundle"]
    command += arguments(DECOMPOSE, input=cohort, output_dir=out)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        while other.poll() is None and not [*out.glob(".p1*")]:
            time.sleep(0.002)
        outcome = run_config(DECOMPOSE, input=cohort, output_dir=out)
        both = outcome.stdout + other.communicate()[0]

    assert (outcome.status, other.returncode) == (0, 0)
    assert [both.count(f"Wrote {out / row['case']}\n") for row in read_rows(out)] == [1] * 4
    assert len(list(out.glob("*/"))) == 4


def test_an_input_may_be_read_only(run_config, cohort, tmp_path):
    def times():  # Root may write anyway; then a folder's time tells.
        return {path: path.stat().st_mtime_ns for path in (cohort, *cohort.rglob("*"))}

    before = times()
    for path in before:
        path.chmod(0o555)
    outcome = run_config(DECOMPOSE, input=cohort, output_dir=tmp_path / "out")
    for path in before:
        path.chmod(0o755)
    assert (outcome.status, times()) == (0, before)
