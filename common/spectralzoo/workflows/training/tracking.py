"""One MLflow run per training, with nothing in it that could name a patient."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spectralzoo.io.errors import InputError


class RunLog:
    """Logs to ``MLFLOW_TRACKING_URI`` if that is set, and otherwise to ``mlflow.db`` in a folder.

    MONAI's own handler would reuse a failed run of the same name and log the whole config, paths
    included. This one always starts a run, and logs only what it is given.
    """

    def __init__(self, output_dir: Path, experiment: str) -> None:
        self.output_dir, self.experiment = output_dir, experiment
        # The address is a URL, in which these three characters have meanings of their own.
        database = (output_dir.resolve() / "mlflow.db").as_posix()
        database = database.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{database}"
        if self.uri.startswith("file:") or ("://" not in self.uri and self.uri != "databricks"):
            raise InputError(
                f"MLFLOW_TRACKING_URI is the file store {self.uri}, which MLflow refuses; "
                "use the form sqlite:///path/to/mlflow.db."
            )

    @contextmanager
    def running(self, parameters: Mapping[str, Any]) -> Iterator[None]:
        """A new run, which ends as finished, failed or killed with the block."""
        from mlflow import MlflowClient

        self.output_dir.mkdir(parents=True, exist_ok=True)
        self.client = MlflowClient(self.uri)
        found = self.client.get_experiment_by_name(self.experiment)
        experiment_id = (
            found.experiment_id if found else self.client.create_experiment(self.experiment)
        )
        self.run_id = self.client.create_run(experiment_id).info.run_id
        for name, value in parameters.items():
            self.client.log_param(self.run_id, name, value)
        status = "FAILED"
        try:
            yield
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.client.set_terminated(self.run_id, status)

    def log(self, metrics: Mapping[str, float], step: int) -> None:
        """Record values in the current run."""
        for name, value in metrics.items():
            self.client.log_metric(self.run_id, name, value, step=step)
