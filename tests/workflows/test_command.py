import inspect
import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from monai.bundle import create_workflow

from spectralzoo import api
from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import RANGES
from spectralzoo.physics.helix import Helix
from spectralzoo.workflows import command
from spectralzoo.workflows.failures import root_cause
from tests.conftest import ROOT


def fail(kind):
    raise {
        "input": InputError("scan.nii is\nbroken"),
        "rights": PermissionError(13, "Permission denied", "out/case"),
        "interrupt": KeyboardInterrupt(),
        "bug": KeyError("bug"),
    }[kind]


@pytest.fixture
def config(tmp_path):
    """The example in the module's docstring, with a numeric setting and a component that fails."""
    text = inspect.getdoc(command)
    entries = json.loads(text[text.index("{") : text.rindex("}") + 1])
    entries |= {"steps": 3, "seed": 0, "batch_size": "$@steps", "max_minutes": None}
    entries |= {"part": {"_target_": f"{__name__}.fail", "kind": "input"}}
    folder = tmp_path / "bundle/configs"
    folder.mkdir(parents=True)
    for name in ("logging.conf", "metadata.json"):
        shutil.copy(ROOT / "bundles/dect_generation/configs" / name, folder)
    (folder / "example.json").write_text(json.dumps(entries))
    return folder / "example.json"


@pytest.mark.parametrize(
    "path", ["20240101", "a,b", "scan #1 (é)", "1e3", "None", "[x]", "$HOME", "@eaDir", "a=b"]
)
def test_paths_arrive_as_typed(run_config, config, path):
    outcome = run_config(config, f"--output-dir={path}", input=path, device="cpu")
    weights = config.parents[1] / "models/model.pt"
    assert outcome.stdout.splitlines()[-1] == f"{path} {path} {weights} cpu"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--inptu a --output_dir b", "Unknown flag --inptu; did you mean --input?"),
        ("--output_dir b", "--input is missing"),
        ("--input a", "--output_dir is missing"),
        ("--input --output_dir b", "--input has no value"),
        ("--input my scan --output_dir b", "Unexpected argument scan"),
        ("--input a --output_dir b --steps many", "--steps takes a number"),
        ("--input a --output_dir b --seed -1", "--seed is a whole number from 0 to"),
        ("--input a --output_dir b --steps 2.5", "--batch_size is a whole number from 1 up"),
        ("--input a --output_dir b --max_minutes 1e999", "--max_minutes is a number above 0"),
        ("--input a --output_dir b --max_minutes", "--max_minutes is a number above 0"),
        ("--input a --output_dir b --device gpu", "--device gpu is not available"),
        ("--input a --output_dir b --run_id part", "scan.nii is broken"),
        ("--input a --output_dir b --run_id part --part#kind rights", "denied: 'out/case'"),
    ],
)
def test_a_mistake_gives_one_line(run_config, config, arguments, expected):
    assert expected in run_config(config, *arguments.split()).error


def test_a_bug_keeps_its_traceback(run_config, config):
    with pytest.raises(RuntimeError) as raised:
        run_config(config, "--part#kind", "bug", input="a", output_dir="b", run_id="part")
    assert isinstance(root_cause(raised.value), KeyError)


def test_an_interrupt_gives_one_line(run_config, config):
    flags = {"input": "a", "output_dir": "b", "run_id": "part"}
    outcome = run_config(config, "--part#kind", "interrupt", **flags)
    assert (outcome.status, outcome.stderr) == (130, "Interrupted.\n")


def test_an_overlay_may_add_flags(run_config, config):
    overlay = config.with_name("extra.yaml")
    overlay.write_text("colour: red\nrun: $print(@colour)\n")
    files = str([str(config), str(overlay)])
    outcome = run_config(config, config_file=files, input="a", output_dir="b", colour="blue")
    assert outcome.stdout.splitlines()[-1] == "blue"


def test_python_callers_get_the_bundle_root_and_need_no_flags(config, monkeypatch):
    monkeypatch.chdir(config.parent)
    workflow = create_workflow(config_file=Path(config.name), workflow_type="infer")
    assert workflow.bundle_root == config.parents[1]


@pytest.mark.parametrize("flags", [{"batch_size": 0}, {"batch_size": None}, {"kvp": "high"}])
def test_python_callers_meet_the_same_ranges(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))} is a"):
        api.load("dect_generation", **flags)


def test_every_number_that_a_bundle_takes_has_a_range():
    # The scanner checks its own geometry, and a size has another form in each bundle.
    checked_elsewhere = {field.name for field in fields(Helix)} | {"size"}
    for path in ROOT.glob("bundles/*/configs/*.json"):
        entries = json.loads(path.read_bytes())
        numbers = {name for name, value in entries.items() if type(value) in (int, float)}
        assert numbers - checked_elsewhere <= RANGES.keys(), path


def test_a_config_without_a_network_takes_a_device(run_config, config):
    entries = json.loads(config.read_bytes())
    del entries["device"]
    config.write_text(json.dumps(entries | {"run": ["$print(@input)"]}))
    assert run_config(config, input="a", output_dir="b", device="cpu").status == 0
    assert "not available" in run_config(config, input="a", output_dir="b", device="gpu").error
