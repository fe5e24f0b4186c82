"""What ``mlflow.pyfunc.load_model`` makes of a logged bundle: the Python API as ``predict``."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from spectralzoo import api

# What differs from scan to scan. A served model takes no other setting, as a setting can be code.
_SCAN_SETTINGS = ("kvp", "energies")
_PLAIN_TEXT = re.compile(r"[\w,. ]+")


class BundleModel:
    """Calls a bundle's model, with a request's entries as the arguments."""

    def __init__(self, bundle: str) -> None:
        self._bundle, self._flags = bundle, dict[str, str | float]()
        self._model: Any = api.load(bundle)

    def predict(self, model_input: Any, params: Any = None) -> dict[str, Any]:
        """The maps by name, or the ``probabilities``, ``label`` and ``notes`` of a case.

        Args:
            model_input: The arguments by name, or the first alone. A file is a `pathlib.Path`.
        """
        arguments = inspect.signature(self._model).parameters
        if not isinstance(model_input, Mapping):
            model_input = {next(iter(arguments)): model_input}
        request = {name: _argument(name, value) for name, value in model_input.items()}
        flags = {name: request.pop(name) for name in request.keys() - arguments.keys()}
        if unknown := flags.keys() - _SCAN_SETTINGS:
            raise api.InputError(f"There is no input {min(unknown)}; use {', '.join(arguments)}.")
        if flags != self._flags:
            self._model, self._flags = api.load(self._bundle, **flags), flags
        found = self._model(**request)
        return dict(found if isinstance(found, api.Maps) else vars(found))


def _argument(name: str, value: Any) -> Any:
    """A value as the API takes it. Text is never a path, or a request could read any file."""
    if name in (*_SCAN_SETTINGS, "only"):
        words = [str(word) for word in np.ravel(value)]
        if not all(map(_PLAIN_TEXT.fullmatch, words)):
            raise api.InputError(f"{name} cannot be {value}.")
        return words if name == "only" else float(*words) if name == "kvp" else ",".join(words)
    if isinstance(value, str):
        raise api.InputError(f"{name} is text; give an array, or a file as a pathlib.Path.")
    return np.asarray(value) if isinstance(value, list) else value


def _load_pyfunc(data_path: str) -> BundleModel:
    """MLflow looks for a function of this name."""
    return BundleModel(data_path)
