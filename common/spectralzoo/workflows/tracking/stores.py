"""Bring a run's record into an MLflow store: a SQLite file, another database, or a server."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param
from mlflow.exceptions import MlflowException

from spectralzoo.io.errors import InputError
from spectralzoo.io.files import replacing

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"

Point = tuple[str, float, int, int]
"""A metric's name, its value, the time in milliseconds, and the step."""

_SQLITE = "sqlite:///"
_SERVERS = ("http://", "https://", "databricks")


def chosen_uri(stated: str | None) -> str | None:
    """The store that the user has named, if any."""
    uri = stated or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and (uri.startswith("file:") or ("://" not in uri and uri != "databricks")):
        raise InputError(
            f"The tracking URI {uri} is a file store, which MLflow refuses; "
            "use the form sqlite:///path/to/mlflow.db."
        )
    return uri


def sqlite_uri(database: Path) -> str:
    return _SQLITE + quote(database.resolve().as_posix(), safe="/: ")


class StoredRun:
    """A run in one store. Each call may fail, and may be repeated.

    Attributes:
        run_id: The run to go on with, if the store has it; empty for a new one.
    """

    def __init__(self, uri: str, experiment: str, name: str) -> None:
        self.uri, self.experiment, self.name, self.run_id = uri, experiment, name, ""
        is_file = uri.startswith(_SQLITE)
        path = unquote(uri.removeprefix(_SQLITE).partition("?")[0])
        self._database = Path(path).absolute() if is_file else None
        self._client: MlflowClient | None = None
        self._sent = 0

    def send(self, parameters: Mapping[str, Any], points: Sequence[Point]) -> None:
        """Record what the store may lack. It takes a point that it already has only once."""
        client = self._client = self._client or self._connect()
        client.log_batch(
            self.run_id,
            [Metric(*point) for point in points[self._sent :]],
            [Param(name, str(value)) for name, value in parameters.items()],
            synchronous=True,
        )
        self._sent = len(points)

    def end(self, status: str, files: Path) -> None:
        """After `send`: upload a folder's content, and set the status."""
        assert self._client is not None
        try:
            if any(files.iterdir()):
                self._link_artifacts(self._client)
                self._client.log_artifacts(self.run_id, str(files))
        finally:
            self._client.set_terminated(self.run_id, status)

    def _connect(self) -> MlflowClient:
        # By default MLflow waits four minutes for a server that is away, and talks on stderr.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        for name in ("mlflow", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if self._database is not None:
            _create_database(self._database)
        client = MlflowClient(self.uri)
        if self.run_id and _has_run(client, self.run_id):
            client.update_run(self.run_id, status="RUNNING")
        else:
            self.run_id = client.create_run(
                self._experiment_id(client), run_name=self.name
            ).info.run_id
        return client

    def _experiment_id(self, client: MlflowClient) -> str:
        location = None if self.uri.startswith(_SERVERS) else (_links() / uuid4().hex).as_uri()
        if client.get_experiment_by_name(self.experiment) is None:
            try:
                client.create_experiment(self.experiment, location)
            except MlflowException as error:  # Another command may have been faster.
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        return self._experiment(client).experiment_id

    def _experiment(self, client: MlflowClient) -> Experiment:
        experiment = client.get_experiment_by_name(self.experiment)
        assert experiment is not None
        return experiment

    def _link_artifacts(self, client: MlflowClient) -> None:
        """Make the experiment's location lead to the folder beside the SQLite file."""
        location = self._experiment(client).artifact_location
        link = _links() / location.rpartition("/")[2]
        if self._database is None or link.as_uri() != location or link.exists():
            return
        target = self._database.with_name(ARTIFACTS)
        target.mkdir(exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(link.parent / ".lock"):
            if not link.exists():
                link.unlink(missing_ok=True)  # The folder was moved.
                link.symlink_to(target, target_is_directory=True)


def _links() -> Path:
    """A database must hold its artifacts' absolute path, and an output folder's may name a patient.

    So it holds the path of a link in this folder.
    """
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "spectralzoo", ARTIFACTS).absolute()


def _create_database(path: Path) -> None:
    """Make the file whole or not at all, and without the working folder's path in it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with replacing(path, unique=True) as partial:
            SqlAlchemyStore(sqlite_uri(partial), _links().as_uri()).engine.dispose()


def _has_run(client: MlflowClient, run_id: str) -> bool:
    try:
        return client.get_run(run_id).info.lifecycle_stage == "active"
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
