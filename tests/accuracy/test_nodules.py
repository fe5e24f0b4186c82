"""The shipped nodule model reads the nodule, and not the size of its crop."""

import csv

import nibabel
import numpy as np
from sklearn.metrics import roc_auc_score

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.geometry import RAS_TO_LPS
from tests.accuracy.nodules import probabilities, write_pairs, write_rows

NODULE_MM = (57.6, 87.8, -115.0)  # Of ct_test/chest_contrast.


def test_nodules_score_the_same_in_a_real_lung(run_config, shared_data, tmp_path):
    table = write_pairs(shared_data, tmp_path, step=10)
    assert (
        run_config("downstream_diagnosis/inference", input=table, output_dir=tmp_path).status == 0
    )
    cropped, embedded = probabilities(tmp_path).reshape(-1, 2).T
    assert np.mean(abs(cropped - embedded) <= 0.05) >= 0.9
    # It was trained on these, so this shows only that the weights and the input belong together.
    with (shared_data / "nodules/labels.csv").open() as file:
        labels = np.array([row["label"] for row in csv.DictReader(file)][::10])
    assert roc_auc_score(labels[labels != ""] == "1", embedded[labels != ""]) > 0.91


def test_a_position_may_be_off_by_a_millimetre(run_config, shared_data, tmp_path):
    with write_pairs(shared_data, tmp_path, step=20).open() as file:
        heading, *pairs = csv.reader(file)
    rng, rows = np.random.default_rng(0), [heading]
    for image, *centre in pairs[1::2]:
        miss = rng.normal(size=3)
        rows += [(image, *centre), (image, *np.array(centre, float) + miss / np.linalg.norm(miss))]
    table = write_rows(tmp_path / "missed.csv", rows)
    run_config("downstream_diagnosis/inference", input=table, output_dir=tmp_path)
    exact, missed = probabilities(tmp_path).reshape(-1, 2).T
    assert 0 < np.mean(abs(exact - missed)) < 0.05


def test_an_unseen_nodule_scores_the_same_cut_tight_as_in_its_dicom_folder(
    run_config, shared_data, tmp_path
):
    folder = shared_data / "ct_test/chest_contrast"
    scan = open_scan(folder)
    centre = np.linalg.solve(scan.index_to_lps, [*NODULE_MM, 1])[:3].round().astype(int)
    low, high = centre - [4, 21, 21], centre + np.array([5, 22, 22])
    affine = scan.index_to_lps[:, [2, 1, 0, 3]]
    affine[:, 3] = scan.index_to_lps @ [*low, 1]
    crop = scan.read()[tuple(map(slice, low, high, strict=True))].T
    nibabel.save(nibabel.Nifti1Image(crop, RAS_TO_LPS @ affine), tmp_path / "crop.nii")
    rows = [("image", "x_mm", "y_mm", "z_mm"), ("crop.nii", *NODULE_MM), (folder, *NODULE_MM)]
    table = write_rows(tmp_path / "cases.csv", rows)
    assert (
        run_config("downstream_diagnosis/inference", input=table, output_dir=tmp_path).status == 0
    )
    cropped, whole = probabilities(tmp_path)
    assert abs(cropped - whole) <= 0.05
    assert whole > 0.8  # It is solid, and 20 mm long.
