"""Fixtures for the whole suite."""

import logging
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def error(self):
        """The one line of a refusal."""
        assert self.status == 2, self.stdout + self.stderr
        (line,) = self.stderr.splitlines()
        return line


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real scans beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def shared_store(tmp_path_factory):
    """Making an MLflow store takes longer than most commands, so they have one between them."""
    folder = tmp_path_factory.mktemp("tracking")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        yield f"sqlite:///{folder}/mlflow.db"


@pytest.fixture
def default_store(monkeypatch):
    """Let each command make its own store, in its output folder."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


@pytest.fixture
def run_config(monkeypatch, capsys):
    """Run ``python -m monai.bundle run`` in this process, which saves importing MONAI each time.

    ``run_config("dect_generation/inference", input=scan, output_dir=folder)`` returns an `Outcome`.
    The config may also be a path, and arguments after it are passed as they are.
    """

    def run(config, *arguments, **flags):
        if isinstance(config, str):
            bundle, name = config.split("/")
            config = ROOT / "bundles" / bundle / "configs" / f"{name}.json"
        flags = {"config_file": config, **flags}
        words = [word for name, value in flags.items() for word in (f"--{name}", value)]
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["monai.bundle", "run", *map(str, [*words, *arguments])])
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "excepthook", sys.excepthook)
            patch.setattr(logging.root, "handlers", [])
            status = _exit_status_of_module("monai.bundle")
            logging.captureWarnings(False)
        return Outcome(status, *capsys.readouterr())

    return run


def _exit_status_of_module(module):
    """Do what the interpreter does for ``-m``, but let an unhandled error fail the test."""
    try:
        try:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        except Exception, KeyboardInterrupt:
            sys.excepthook(*sys.exc_info())
            raise
    except SystemExit as stop:
        return stop.code
    return 0
