"""Run the commands of the README and the tutorials, as they are written but on small inputs."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import mlflow
import nibabel
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
SMALL_INPUT = {"torso": "2", "rods": "1", "core": "1", "nodules": "20"}
SMALL_SETTINGS = {
    "max_steps": 2,
    "torsos": 1,
    "scans": 4,
    "size": 64,
    "patch_size": 32,
    "hrnet_steps": 1,
}


@pytest.fixture
def follow(run_config, monkeypatch, tmp_path):
    """Run a page's Python commands in an empty folder, and return that folder."""
    monkeypatch.chdir(tmp_path)

    def follow(page):
        script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
        lines = [
            shlex.split(line, comments=True) for line in script.replace("\\\n", "").split("\n")
        ]
        for module, *words in (line[2:] for line in lines if line[:2] == ["python", "-m"]):
            if module == "monai.bundle":
                config = Path(words[2]) if words[2].startswith("work/") else ROOT / words[2]
                outcome = run_config(config, *words[3:], *_small_flags(config))
                assert outcome.status == 0, outcome.stderr
            else:
                monkeypatch.setattr(sys, "argv", [module, *words, "--count", SMALL_INPUT[words[0]]])
                monkeypatch.delitem(sys.modules, module, raising=False)
                runpy.run_module(module, run_name="__main__")
        return tmp_path

    return follow


def _small_flags(config):
    entries = json.loads(config.read_text())
    names = {"train": SMALL_SETTINGS, "study": ["max_steps"]}.get(config.stem, [])
    return [f"--{name}={SMALL_SETTINGS[name]}" for name in names if name in entries]


def test_the_readme(follow):
    assert len(list(follow("README.md").glob("results/*/iodine.nii.gz"))) == 1


def test_the_readmes_make_targets_exist():
    targets = set(re.findall(r"\bmake ([a-z-]+)", (ROOT / "README.md").read_text()))
    assert {"demo", "test"} <= targets
    assert targets <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def test_the_imaging_researchers_tutorial(follow):
    work = follow("docs/tutorials/cohort.md") / "work"
    assert len(list(work.glob("maps/*/preview.png"))) == 1
    assert "significant" in (work / "study/report.html").read_text()


def test_the_physicists_tutorial(follow):
    work = follow("docs/tutorials/physicist.md") / "work"
    regions = pd.read_csv(work / "check/regions.csv")
    np.testing.assert_allclose(regions.iodine_mg_ml, regions.mg_ml.fillna(0), atol=0.3)
    assert len(list(work.glob("iodine/*/vmi70.nii.gz"))) == 1


def test_the_rock_researchers_tutorial(follow):
    work = follow("docs/tutorials/rock.md") / "work"
    assert 0 < json.loads((work / "minerals/core/summary.json").read_text())["porosity"] < 0.5
    assert (work / "dolomite/bundle/docs/README.md").is_file()


def test_the_methods_researchers_tutorial(follow):
    work = follow("docs/tutorials/rawdata.md") / "work"
    assert len(list(work.glob("located/*/lesion_mask.nii.gz"))) == 1
    assert "nothing that the image lacks" in (work / "raw_study/report.html").read_text()


def test_a_sixth_bundle_needs_only_a_network_and_configs(follow):
    work = follow("docs/adding-a-bundle.md") / "work"
    (path,) = work.glob("direct_maps/*/bone.nii.gz")
    written = nibabel.load(path).get_fdata()
    del sys.modules["scripts"], sys.modules["scripts.network"]
    (logged,) = mlflow.search_runs(experiment_names=["direct_fractions"]).run_id
    model = mlflow.pyfunc.load_model(f"runs:/{logged}/model")
    found = model.predict({"image": work / "scans/torso.nii.gz"})["bone"]
    np.testing.assert_allclose(np.squeeze(found), written, atol=1e-4)
