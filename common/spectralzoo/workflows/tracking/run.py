"""A command's run. Its record is kept whole, so that a store may fail at no cost."""

import json
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from spectralzoo import __version__
from spectralzoo.workflows import command, ranks
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.tracking import flags
from spectralzoo.workflows.tracking.privacy import public_settings
from spectralzoo.workflows.tracking.stores import (
    DATABASE,
    Point,
    StoredRun,
    chosen_uri,
    sqlite_uri,
)
from spectralzoo.workflows.unfinished import progress_folder

_JOURNAL = "run.json"
_SECONDS_BEFORE_RETRY = 300

_current: ContextVar[Run | None] = ContextVar("run", default=None)

logger = logging.getLogger(__name__)


class Run:
    """What a command records. Nothing given to it may hold a patient's name, ID or path.

    Attributes:
        settings: The command's settings, less what is private.
        files: The folder whose content becomes the artifacts; None if the run goes to no store.
        progress: The folder for checkpoints, if the command can be resumed.
        token: Names this work, however often it is resumed.
    """

    def __init__(self, settings: Mapping[str, Any], progress: Path | None = None) -> None:
        self.settings, self.progress = settings, progress
        self.files: Path | None = None
        self.token = uuid4().hex
        self._parameters = dict(settings)
        self._points: list[Point] = []
        self._stores: list[StoredRun] = []
        self._committed, self._retry_at = 0, 0.0

    def note(self, parameters: Mapping[str, Any]) -> None:
        """Record further settings. MLflow lets none change, so the first value stands."""
        for name, value in parameters.items():
            if value is not None:
                self._parameters.setdefault(_key(name), value)

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Record those values that are numbers."""
        now = round(1000 * time.time())
        self._points += [
            (_key(name), float(value), now, step)
            for name, value in metrics.items()
            if isinstance(value, int | float) and not isinstance(value, bool)
        ]

    def commit(self) -> None:
        """Send what is recorded. Call it after a checkpoint, since a redone step is logged anew."""
        self._committed = len(self._points)
        if not self._stores:
            return
        store = self._stores[0]
        self._write_journal()
        if time.monotonic() >= self._retry_at:
            known = store.run_id
            if not self._deliver(store, "the work goes on, and its record is kept"):
                self._retry_at = time.monotonic() + _SECONDS_BEFORE_RETRY
            if store.run_id != known:
                self._write_journal()

    @contextmanager
    def _sent_to(self, stores: list[StoredRun]) -> Iterator[None]:
        """End in the first of the stores that works; a run with nothing in it is not made."""
        self._stores, status = stores, "FAILED"
        self._read_journal()
        with TemporaryDirectory() as files:
            self.files = Path(files)
            try:
                yield
                status = "FINISHED"
            except KeyboardInterrupt:
                status = "KILLED"
                del self._points[self._committed :]
                raise
            finally:
                if self._points or stores[0].run_id:
                    self._end(status)

    def _end(self, status: str) -> None:
        # An unfinished run is completed when the command is resumed, and needs no second home.
        is_final = status == "FINISHED" or self.progress is None
        first, *spare = self._stores if is_final else self._stores[:1]
        outcome = f"the run goes to --output_dir/{DATABASE}" if spare else "the run is incomplete"
        if not self._deliver(first, outcome, status) and spare:
            self._deliver(spare[0], "the run is incomplete", status)

    def _deliver(self, store: StoredRun, otherwise: str, status: str | None = None) -> bool:
        try:
            store.send(self._parameters, self._points)
            if status is not None and self.files is not None:
                store.end(status, self.files)
        except Exception as error:  # Each kind of store fails in its own ways.
            cause = re.sub(r"://[^/]*@", "://", str(error).partition("\n")[0])[:160]
            logger.warning("MLflow's store failed, so %s. (%s)", otherwise, cause)
            return False
        return True

    def _read_journal(self) -> None:
        if self.progress is not None and (path := self.progress / _JOURNAL).exists():
            journal = json.loads(path.read_bytes())
            self.token, self._stores[0].run_id = journal["token"], journal["run_id"]
            self._parameters = journal["parameters"]
            self._points = list(map(tuple, journal["points"]))
            self._committed = len(self._points)

    def _write_journal(self) -> None:
        if self.progress is not None:
            journal = {"token": self.token, "run_id": self._stores[0].run_id}
            with OutputStore(self.progress).publish(_JOURNAL) as path:
                record = {"parameters": self._parameters, "points": self._points}
                path.write_text(json.dumps(journal | record, default=str), encoding="utf-8")


@contextmanager
def recording(name: str, *, resumable: bool = False, only_if_asked: bool = False) -> Iterator[Run]:
    """The run of the config that is running. Within another such block, it is that block's.

    Args:
        name: The run's name, unless ``--run_name`` gives one.
        resumable: After a kill, the same command gets the same run and `Run.progress`.
        only_if_asked: Without ``--tracking mlflow``, nothing goes to a store.
    """
    config = command.running_config()
    if (outer := _current.get()) is not None or config is None:
        yield outer or Run({})
        return
    output_dir = Path(command.resolve("output_dir"))
    is_kept = ranks.is_first() and (flags.is_asked(config) or not only_if_asked)
    stores = _stores(config, output_dir, name) if is_kept else []
    versions = {"spectralzoo_version": __version__, "bundle_version": config["_meta_"]["version"]}
    with ExitStack() as stack:
        run = Run(public_settings(config) | versions)
        if resumable:
            untracked = {key: value for key, value in config.items() if key not in flags.ENTRIES}
            run.progress = stack.enter_context(progress_folder(output_dir, untracked))
        if stores:
            stack.enter_context(run._sent_to(stores))
        stack.callback(_current.reset, _current.set(run))
        yield run


def _stores(config: Mapping[str, Any], output_dir: Path, name: str) -> list[StoredRun]:
    """The user's store if there is one, and then the output folder's."""
    uris = [chosen_uri(flags.stated(config, "tracking_uri")), sqlite_uri(output_dir / DATABASE)]
    experiment = flags.stated(config, "experiment_name") or config["_meta_"]["name"]
    name = flags.stated(config, "run_name") or name
    return [StoredRun(uri, experiment, name) for uri in dict.fromkeys(uris) if uri]


def _key(name: str) -> str:
    """A name that MLflow takes."""
    return re.sub(r"[^\w./-]+", "_", name)
