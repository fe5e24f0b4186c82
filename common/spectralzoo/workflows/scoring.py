"""What ``evaluate`` does: score a test set with true maps, or measure regions of a user's scan."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.bundle import ConfigParser
from monai.engines import Evaluator
from tqdm import tqdm

from spectralzoo.io.errors import InputError
from spectralzoo.reports.summary import provenance, write_json
from spectralzoo.workflows import command
from spectralzoo.workflows.regions import METRICS, evaluate_regions
from spectralzoo.workflows.store import OutputStore

logger = logging.getLogger(__name__)


def scores_of(evaluator: Evaluator) -> dict[str, float]:
    """Run an evaluator, and return its scalar metrics."""
    evaluator.run()
    metrics = evaluator.state.metrics.items()
    return {name: value for name, value in metrics if "." in name and isinstance(value, float)}


def score_simulation(
    evaluator: Evaluator, output_dir: str | Path, weights: str | Path, facts: Mapping[str, Any]
) -> None:
    """Write ``metrics.json``: the evaluator's scores, and ``facts`` about how they were made."""
    store = OutputStore(Path(output_dir))
    store.check_replaceable(METRICS)
    slices = len(evaluator.data_loader.dataset)  # type: ignore[union-attr, attr-defined]
    with tqdm(desc="Scoring", total=evaluator.state.epoch_length, unit="batch") as bar:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda _: bar.update())
        scores = scores_of(evaluator)
    entries = provenance(command.settings()["_meta_"], weights)
    with store.publish(METRICS) as path:
        write_json(path, {**entries, "data": "simulated", "slices": slices, **facts, **scores})
    for name, value in scores.items():
        logger.info("%-24s %.4f", name, value)


def score_regions(rois: str | Path | None, settings: Mapping[str, Any]) -> None:
    """Measure regions with the components of the bundle's ``inference.json``, so set."""
    if settings["input"] is None:
        raise InputError("--rois needs --input, the scan in which the regions lie.")
    inference = ConfigParser()
    inference.read_config(Path(settings["bundle_root"], "configs", "inference.json"))
    inference.update(dict(settings))
    parts = (inference.get_parsed_content(name) for name in ("dataset", "evaluator", "maps"))
    dataset, evaluator, maps = parts
    evaluate_regions(dataset, evaluator, maps, rois, settings["output_dir"])
