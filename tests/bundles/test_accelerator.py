"""A GPU gives the CPU's results. Where there is one, all other commands' tests run on it too."""

import nibabel
import numpy as np
import pytest
import torch

from spectralzoo.workflows.demo import write_torso_scan
from tests.accuracy import rocks
from tests.accuracy.nodules import probabilities
from tests.bundles import small

pytestmark = pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")


@pytest.fixture
def on_both(run_config, tmp_path):
    def run(bundle, **flags):
        for name, device in [("cpu", {"device": "cpu"}), ("gpu", {})]:
            done = run_config(f"{bundle}/inference", output_dir=tmp_path / name, **flags, **device)
            assert done.status == 0, done.stderr
        return tmp_path / "cpu", tmp_path / "gpu"

    return run


@pytest.mark.parametrize(
    ("bundle", "name", "allowed"),
    [("mmdx_decomposition", "iodine", 0.0005), ("dect_generation", "low", 0.5)],
)
def test_maps(on_both, tmp_path, bundle, name, allowed):
    write_torso_scan(tmp_path / "torso.nii.gz", slices=19, size=256)
    folders = on_both(bundle, input=tmp_path / "torso.nii.gz")
    cpu, gpu = (nibabel.load(folder / f"torso/{name}.nii.gz").get_fdata() for folder in folders)
    assert np.abs(cpu - gpu).mean(axis=(0, 1)).max() < allowed


def test_minerals(on_both, tmp_path):
    core = rocks.drawn(rocks.procedural((3, 100, 120))).save(tmp_path / "core")
    folders = on_both("sandstone_decomposition", input=core)
    cpu, gpu = (rocks.read_maps(folder / "core") for folder in folders)
    assert np.abs(cpu - gpu).mean() < 0.002


@pytest.mark.parametrize("bundle", small.CLASSIFIERS)
def test_probabilities(on_both, tmp_path, bundle):
    small.write_inputs(tmp_path)
    cpu, gpu = map(probabilities, on_both(bundle, input=tmp_path / "cases.csv"))
    assert gpu == pytest.approx(cpu, abs=0.02)
