"""Install into a new environment, and work outside the checkout: ``make test-install``."""

import os
import subprocess
import sys
import venv
import zipfile

import pytest

from spectralzoo.io.bundles import installed_bundles
from tests.conftest import ROOT

pytestmark = pytest.mark.install

# The new environment has no development packages, so this finds a dependency that is not declared.
IMPORT_ALL = """
import importlib, pkgutil, sys, spectralzoo
from spectralzoo import api
assert spectralzoo.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(spectralzoo.__path__, "spectralzoo."):
    importlib.import_module(module.name)
for bundle in sys.argv[1:]:
    api.load(bundle)
"""


def run(*command, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ".")
    (path,) = folder.iterdir()
    return path


def test_the_wheel_holds_every_file_of_the_package_and_the_bundles(wheel):
    files = run("git", "ls-files", "common/spectralzoo", "bundles").splitlines()
    expected = {f"spectralzoo/{name.removeprefix('common/spectralzoo/')}" for name in files}
    expected.add("spectralzoo-warnings.pth")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(run_config, wheel, tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    python, spectralzoo = (tmp_path / "env/bin" / name for name in ("python", "spectralzoo"))
    package = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(python, "-m", "pip", "install", "--no-compile", "--constraint", "constraints.txt", package)

    names = [line.split()[0] for line in run(spectralzoo, "list", cwd=tmp_path).splitlines()]
    assert names == list(installed_bundles())
    run(python, "-c", IMPORT_ALL, *names, cwd=tmp_path)
    run(spectralzoo, "export", "mmdx_decomposition", "bundles", cwd=tmp_path)
    run(python, "-m", "spectralzoo.workflows.demo", "torso", ".", "--count", "2", cwd=tmp_path)
    config = "bundles/mmdx_decomposition/configs/inference.json"
    flags = ["--config_file", config, "--input", "torso.nii.gz", "--output_dir", "installed"]
    run(python, "-m", "monai.bundle", "run", *flags, cwd=tmp_path)

    run_config(ROOT / config, input=tmp_path / "torso.nii.gz", output_dir=tmp_path / "checkout")
    theirs, ours = (tmp_path / name / "torso/bone.nii.gz" for name in ("installed", "checkout"))
    assert theirs.read_bytes() == ours.read_bytes()
