"""The shipped weights on patients whom they were not trained on."""

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

from spectralzoo.io.anatomy import list_anatomy
from spectralzoo.io.rois import read_rois
from spectralzoo.physics.bases import load_basis
from spectralzoo.workflows.training.anatomy_source import held_out_patients
from tests.accuracy import checks


def measure(shared_data, variant="as scanned", precision="auto"):
    folder = shared_data / "ct_test"
    method = checks.networks(precision=precision)
    regions = checks.measure(method, folder, folder / "rois.csv", checks.VARIANTS[variant])
    assert len(regions) == 45
    return regions


@pytest.mark.parametrize(
    ("variant", "precision", "allowed"),
    [
        ("as scanned", "auto", 0),
        ("as scanned", "fp32", 0),
        ("1.5 mm pixels", "auto", 0),
        ("3 mm pixels", "auto", 4),
        ("25 HU of added noise", "auto", 4),
        ("sharpened", "auto", 4),
        ("upside down", "auto", 4),
        ("160 mm field of view", "auto", 4),
    ],
)
def test_each_tissue_gets_its_own_materials(shared_data, variant, precision, allowed):
    failed = [r for r in measure(shared_data, variant, precision) if not checks.holds(r)]
    assert len(failed) <= allowed, failed


@pytest.mark.parametrize("bone_from_hu", [57, 150, 300, 600])
def test_no_threshold_passes_these_checks(shared_data, bone_from_hu):
    folder = shared_data / "ct_test"
    regions = checks.measure(checks.lookup(bone_from_hu), folder, folder / "rois.csv")
    assert sum(not checks.holds(region) for region in regions) >= 6


def test_generated_pairs_depend_on_energy_as_tissue_does(shared_data):
    assert [region for region in measure(shared_data) if not checks.pair_holds(region)] == []


def test_no_iodine_is_invented_in_unenhanced_patients(shared_data):
    regions = checks.measure(checks.networks(), shared_data, checks.UNENHANCED_ROIS)
    assert {region.tissue for region in regions} == {"liver", "spleen", "heart", "aorta"}
    assert [region for region in regions if not checks.unenhanced_holds(region)] == []


def test_those_patients_are_held_out_of_training(shared_data):
    scans = list_anatomy(shared_data / "ct_train*")
    patients = [scan.patient for scan in scans for _ in range(nib.load(scan.path).shape[2])]
    measured = {shared_data / roi.columns["scan"] for roi in read_rois(checks.UNENHANCED_ROIS)}
    used = [scan for scan in scans if scan.path in measured]
    assert len(used) == len(measured)
    assert not any(scan.enhanced for scan in used)
    assert {scan.patient for scan in used} <= held_out_patients(patients)


@pytest.mark.parametrize("name", ["abdomen_portal", "chest_contrast"])
def test_every_slice_is_given_back(shared_data, name):
    scan, volume = checks.read_scan(shared_data / "ct_test" / name)
    for image in volume:
        _, maps = checks.networks()(torch.from_numpy(image)[None, None], scan.energy, scan.pixel_mm)
        explained = np.tensordot(load_basis().scan_hu(scan.energy), maps[0].numpy(), axes=1)
        error = ndimage.gaussian_filter(explained.clip(-950, 900) - image.clip(-950, 900), 2)
        assert np.mean(np.abs(error) <= 25) >= 0.98
