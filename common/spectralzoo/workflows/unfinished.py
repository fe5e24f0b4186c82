"""Where a long command keeps its progress, so that the same command can go on from there."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spectralzoo.io.cases import digest, fingerprint
from spectralzoo.io.errors import InputError
from spectralzoo.workflows import ranks
from spectralzoo.workflows.store import OutputStore

FOLDER = "checkpoints"

# Entries that say where and how fast a training runs, or what its report shows.
_ASIDE = {"output_dir", "device", "cache", "workers", "external", "subgroups", "readers"}

# A killed training's data workers hold its lock until they notice, within five seconds.
_LOCK_SECONDS = 10


def deciding_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that can change what is learned; a config may list more as ``display_only``."""
    aside = {*_ASIDE, *config.get("display_only", ())}
    return {name: value for name, value in config.items() if name not in aside}


@contextmanager
def progress_folder(output_dir: Path, config: Mapping[str, Any]) -> Iterator[Path]:
    """The folder of this config's progress, which is deleted if the block ends without an error.

    Another config has another folder, so a changed flag neither uses nor costs a checkpoint.
    """
    settings = deciding_settings(config)
    name = digest(json.dumps(settings, sort_keys=True, default=_described))[:16]
    folder = OutputStore(output_dir).root / FOLDER / ranks.agreed(name)
    if not ranks.is_first():
        yield folder
        return
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(output_dir / ".training.lock", timeout=_LOCK_SECONDS))
        except Timeout:
            raise InputError(
                f"Another training is writing to {output_dir}; wait, or change --output_dir."
            ) from None
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()


def _described(value: object) -> object:
    """A setting that JSON cannot hold. A file that was changed is another one."""
    if isinstance(value, Path):
        return str(value.resolve()), value.is_file() and fingerprint([value])
    return repr(value)
