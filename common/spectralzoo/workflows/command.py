"""Turn a bundle config into a well-behaved command.

``python -m monai.bundle run`` ignores a misspelt flag, reads the folder ``20240101`` as a number,
does not know where its bundle lies, and answers bad input with a long traceback. These entries
mend all four::

    {
        "input": null,
        "output_dir": null,
        "weights": "$Path(@bundle_root, 'models/model.pt')",
        "device": "$command.best_device()",
        "bundle_root": "$command.bundle_root()",
        "imports": [
            "$from pathlib import Path",
            "$import spectralzoo.workflows.command as command"
        ],
        "initialize": ["$command.start(paths=['input', 'weights'], required=['input'])"],
        "run": ["$print(@input, @output_dir, @weights, @device)"]
    }

Called from Python (``monai.bundle.load``, ``ConfigWorkflow``), a config keeps these defaults, no
flag is required, and errors stay exceptions.
"""

import difflib
import inspect
import logging
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

import monai.bundle
import torch
from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser, ConfigWorkflow

from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import RANGES, check_range
from spectralzoo.workflows import ranks
from spectralzoo.workflows.allocator import keep_freed_memory
from spectralzoo.workflows.failures import describe
from spectralzoo.workflows.tracking import flags as tracking_flags
from spectralzoo.workflows.tracking.stores import chosen_uri

_FLAG = re.compile(r"--?([A-Za-z_+][^=]*)(?:=(.*))?", re.DOTALL)
# Every command takes these, whether or not its config has a use for them.
_COMMON_FLAGS = {
    "device",
    *inspect.signature(monai.bundle.run).parameters,
    *inspect.signature(ConfigWorkflow).parameters,
    *tracking_flags.FLAGS,
}


def start(paths: Collection[str] = (), required: Collection[str] = ()) -> None:
    """Check the command line, and make every later `InputError` one line and exit status 2.

    The ranges of the config's numbers are checked for a caller in Python too.

    Args:
        paths: Flags that reach the config as a `Path`, exactly as typed. ``bundle_root`` and
            ``output_dir`` always do.
        required: Flags that must have a value. ``output_dir`` always must.
    """
    if (workflow := _workflow_if_any()) is None:
        return
    config = workflow.parser
    tracking_flags.remove_monais_handlers(config)
    # The Python API has a subclass, which a command may use on its way.
    if not _is_command_line() or type(workflow) is not ConfigWorkflow:
        _check_ranges(config)
        return
    keep_freed_memory()
    sys.excepthook = _exit_in_one_line
    logging.captureWarnings(True)  # Into the log, which leaves stderr to that one line.
    flags = _typed_flags(sys.argv[1:])
    path_flags = {"bundle_root", "output_dir", *paths}

    if workflow.run_id not in config:
        raise InputError(f"Unexpected argument {workflow.run_id}; quote a path that has spaces.")
    _check_flags(flags, _defaults(flags))
    for name in path_flags & flags.keys():
        if not flags[name]:
            raise InputError(f"--{name} has no value; give it a path.")
        config[name] = Path(flags[name]).expanduser()
    for name in (*required, "output_dir"):
        if config.get(name) is None:
            raise InputError(f"--{name} is missing; add --{name} PATH to the command.")
    if "device" in flags and not flags["device"].startswith("$"):
        check_device(config["device"])
    _check_ranges(config)
    if "max_steps" in config:  # A training may prepare its data for long before it logs.
        chosen_uri(tracking_flags.stated(config.get(), "tracking_uri"))
    ranks.join()


def check_choice(name: str, choices: Sequence[str | None]) -> None:
    """Refuse a value of the entry `name` that is not one of `choices`."""
    value = _calling_workflow().parser[name]
    if value not in choices:
        raise InputError(
            f"--{name} {value} is unknown; use one of {', '.join(filter(None, choices))}."
        )


def check_entry(flag: str, entries: Collection[str]) -> None:
    """Refuse a flag that neither is one of `entries` nor reaches inside one."""
    entry = re.split("#|::", flag.lstrip("+"))[0]
    if entry not in entries:
        close = difflib.get_close_matches(entry, entries, n=1)
        advice = f"did you mean --{close[0]}?" if close else "the config's keys are its flags."
        raise InputError(f"Unknown flag --{flag}; {advice}")


def resolve(name: str) -> Any:
    """Build one entry. Unlike ``_disabled_``, this leaves the other choices' parts unbuilt."""
    return _calling_workflow().parser.get_parsed_content(name)


def bundle_root() -> Path:
    """The folder that holds the ``configs/`` being run, so a copied bundle uses its own weights."""
    return _calling_workflow().config_root_path.resolve().parent


def running_config() -> dict[str, Any] | None:
    """The config being run, with its flags and metadata; None if Python called us directly."""
    workflow = _workflow_if_any()
    return None if workflow is None else workflow.parser.get()


def best_device() -> torch.device:
    """The machine's accelerator if it has one, and otherwise the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def slab_slices(device: str | torch.device) -> int:
    """Slices at a time: one stays in a CPU's cache, and an accelerator needs many to be busy."""
    return 1 if torch.device(device).type == "cpu" else 16


def settings(ignore: Collection[str] = (), **contents: Any) -> dict[str, Any]:
    """The config being run, with its flags and metadata, less the entries that say where it runs.

    Args:
        ignore: Further entries that cannot change a result.
        contents: What entries that name a file stand for, so that an edit of it counts.
    """
    places = {"input", "input_high", "dataset_dir", "output_dir", "bundle_root", "device", *ignore}
    places |= set(tracking_flags.ENTRIES)
    config = _calling_workflow().parser.get()
    return {name: value for name, value in config.items() if name not in places} | contents


def _is_command_line() -> bool:
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return spec is not None and spec.name == "monai.bundle.__main__"


def _calling_workflow() -> ConfigWorkflow:
    if (workflow := _workflow_if_any()) is None:
        raise InputError("The bundle's folder is not known here; set bundle_root to it.")
    return workflow


def _workflow_if_any() -> ConfigWorkflow | None:
    """The workflow that is evaluating this call; MONAI gives expressions no handle on it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
        frame = frame.f_back
    return None


def _typed_flags(arguments: Sequence[str]) -> dict[str, str]:
    """Each flag's text before fire reads it as a Python literal; empty for a bare flag."""
    flags = {}
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if match := _FLAG.fullmatch(argument):
            name, value = match.groups()
            if value is None:
                value = "" if _FLAG.fullmatch(following) else following
            flags[name.replace("-", "_")] = value
    return flags


def _defaults(flags: Mapping[str, str]) -> dict[str, Any]:
    """The config files' own entries; the workflow holds them only merged with the flags."""
    if "config_file" in flags:
        return ConfigParser.load_config_files(DefaultParseValue(flags["config_file"]))
    arguments = ConfigParser.load_config_file(flags["args_file"])
    return ConfigParser.load_config_files(arguments["config_file"])


def _check_flags(flags: Mapping[str, str], defaults: Mapping[str, Any]) -> None:
    for name, text in flags.items():
        check_entry(name, [*defaults, *_COMMON_FLAGS])
        is_number = type(DefaultParseValue(text)) in (int, float) or text.startswith(("$", "@"))
        if type(defaults.get(name)) in (int, float) and not is_number:
            raise InputError(f"--{name} takes a number, such as {defaults[name]}, not '{text}'.")


def _check_ranges(config: ConfigParser) -> None:
    for name in RANGES:
        value = config.get().get(name)
        if str(value).startswith(("$", "@", "%")):
            value = config.get_parsed_content(name)
        if value is not None:
            check_range(name, value)


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:  # By backend.
        raise InputError(
            f"--device {device} is not available; leave the flag out to use {best_device()}."
        ) from error


def _exit_in_one_line(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Report what the user can mend in one line; a bug of ours keeps its traceback."""
    if isinstance(error, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    if line := describe(error):
        print("error:", line, file=sys.stderr)
        sys.exit(2)
    sys.__excepthook__(kind, error, traceback)
