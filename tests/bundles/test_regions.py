"""Regions of interest, measured with the components of the inference config."""

import csv
import json

import nibabel as nib
import numpy as np
import pytest

DECOMPOSE = "mmdx_decomposition/inference"
PIXEL_MM = 409.6 / 48


@pytest.fixture
def evaluate(run_config, tmp_path):
    def run(scans, *lines, more=""):
        rois = tmp_path / "rois.csv"
        rois.write_text("\n".join([f"Scan,Tissue,x_mm,y_mm,z_mm,radius_mm{more}", *lines]))
        call = {"_target_": "spectralzoo.workflows.regions.evaluate_regions", "rois": str(rois)}
        call |= {name: f"@{name}" for name in ("dataset", "evaluator", "maps", "output_dir")}
        return run_config(DECOMPOSE, input=scans, output_dir=tmp_path / "out", run=call)

    return run


def disc(scan, column, row, index):
    """A row of the table for one pixel and its four neighbours."""
    x_mm, y_mm = (column - 23.5) * PIXEL_MM, (row - 23.5) * PIXEL_MM
    return f"{scan},<{scan}>,{x_mm},{y_mm},{5 * index + 1},{1.1 * PIXEL_MM}"


def read_regions(tmp_path):
    with (tmp_path / "out/regions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_regions_hold_the_means_of_the_scan_and_of_its_maps(evaluate, run_config, cohort, tmp_path):
    scan = cohort / "p3/CT.nii.gz"
    evaluate(cohort, disc("p3/CT", 20, 27, 4), disc("p1/CT", 24, 24, 0), disc("p3/CT", 1, 1, 2))
    run_config(DECOMPOSE, input=scan, output_dir=tmp_path / "maps")

    rows = read_regions(tmp_path)
    assert [row["Scan"] for row in rows] == ["p3/CT", "p1/CT", "p3/CT"]
    cross = ([20, 19, 21, 20, 20], [27, 27, 27, 26, 28], 4)
    for column, path in [("hu", scan), ("muscle", tmp_path / "maps/CT/muscle.nii.gz")]:
        expected = nib.load(path).get_fdata()[cross].mean()
        assert float(rows[0][column]) == pytest.approx(expected, abs=1e-4)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    mean_air = np.mean([float(row["air"]) for row in rows[::2]])
    assert metrics["tissues"]["<p3/CT>"]["air"] == pytest.approx(mean_air, abs=1e-6)
    assert metrics["cases"][0]["basis"]["air"]["hu"] == [-1000]


def test_one_scan_takes_its_own_rows_of_a_cohorts_table(evaluate, cohort, tmp_path):
    evaluate(cohort / "p1", disc("p3/CT", 20, 27, 4), disc("p1/CT", 24, 24, 0))
    assert [row["Scan"] for row in read_regions(tmp_path)] == ["p1/CT"]


def test_the_users_reference_values_are_kept_beside_ours(evaluate, cohort, tmp_path):
    evaluate(cohort / "p1", disc("p1/CT", 1, 1, 0) + ",a,0.9,c", more=",HU,air,air_given")
    (row,) = read_regions(tmp_path)
    assert (row["HU_given"], row["air_given_given"], row["air_given"]) == ("a", "0.9", "c")
    assert float(row["hu"]) == pytest.approx(-1000, abs=50)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (disc("CT", 24, 24, 0), "row 2: fits 3 scans"),
        (disc("p9/CT", 24, 24, 0), "no row is for this input"),
        (disc("p1/CT", -24, -24, 0), "lies outside the scan"),
    ],
)
def test_a_row_that_fits_no_one_place_is_refused(evaluate, cohort, tmp_path, line, expected):
    assert expected in evaluate(cohort, line).error
    assert not (tmp_path / "out/regions.csv").exists()
