"""Take MONAI's ``--tracking mlflow`` as a wish for our run.

MONAI's own handlers would start a run for each engine, reuse a failed one, and log the whole
config, paths included.
"""

from collections.abc import Mapping
from typing import Any, cast

from monai.bundle import ConfigParser
from monai.bundle.utils import DEFAULT_HANDLERS_ID, DEFAULT_MLFLOW_SETTINGS

_MONAIS = cast(Mapping[str, Any], DEFAULT_MLFLOW_SETTINGS["configs"])

FLAGS = ("tracking_uri", "experiment_name", "run_name", "save_execute_config")
ENTRIES = (*FLAGS, "is_not_rank0")


def remove_monais_handlers(config: ConfigParser) -> None:
    """Undo what ``--tracking mlflow`` did to the engines. A user's own handlers stay."""
    for kind, ids in DEFAULT_HANDLERS_ID.items():
        handler, engine = _MONAIS[kind], config.get(ids["id"])
        if handler in (handlers := config.get(ids["handlers"]) or []):
            config[ids["handlers"]] = [other for other in handlers if other != handler]
        elif isinstance(engine, dict) and [handler] in engine.values():
            config[ids["id"]] = {key: part for key, part in engine.items() if part != [handler]}


def is_asked(config: Mapping[str, Any]) -> bool:
    """Whether the command has ``--tracking`` or ``--tracking_uri``."""
    return "tracking_uri" in config


def stated(config: Mapping[str, Any], flag: str) -> str | None:
    """One of `FLAGS`, if the user has set it."""
    value = config.get(flag)
    return None if value in (None, _MONAIS[flag]) else str(value)
