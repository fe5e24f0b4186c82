"""What ``evaluate`` does: score a test set with true maps, or measure regions of a user's scan."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.bundle import ConfigParser
from monai.engines import Evaluator, SupervisedEvaluator
from monai.networks import eval_mode
from torch import Tensor
from tqdm import tqdm

from spectralzoo.io.errors import InputError
from spectralzoo.reports.scores import Images, example_section, scores_section
from spectralzoo.reports.summary import provenance, write_json
from spectralzoo.workflows import command
from spectralzoo.workflows.classification.recipe import load_recipe
from spectralzoo.workflows.regions import METRICS, evaluate_regions
from spectralzoo.workflows.store import OutputStore
from spectralzoo.workflows.tracking.artifacts import log_picture, log_report
from spectralzoo.workflows.tracking.run import Run, recording

# Entries that evaluate.json and inference.json both have, each for another purpose.
_NOT_SHARED = ("dataset", "evaluator")

logger = logging.getLogger(__name__)


def evaluate(need_rois: Sequence[str]) -> None:
    """Measure the regions of ``--rois``, or else run the config's ``score_simulation``.

    Args:
        need_rois: The flags that describe a user's scan, which a simulation would ignore.
    """
    config = command.running_config()
    assert config is not None
    if config["rois"] is not None:
        return _score_regions(config)
    for name in need_rois:
        if config[name] is not None:
            raise InputError(
                f"--rois is missing, which --{name} is for; "
                "give a table of x_mm, y_mm, z_mm and radius_mm."
            )
    command.resolve("score_simulation")


def scores_of(evaluator: Evaluator) -> dict[str, float]:
    """Run an evaluator, and return its scalar metrics."""
    evaluator.run()
    metrics = evaluator.state.metrics.items()
    return {name: value for name, value in metrics if "." in name and isinstance(value, float)}


def score_simulation(
    evaluator: SupervisedEvaluator,
    output_dir: str | Path,
    weights: str | Path,
    facts: Mapping[str, Any],
    channels: Sequence[str] = (),
    draw: Callable[[], Path | None] | None = None,
) -> None:
    """Write ``metrics.json``: the evaluator's scores, and ``facts`` about how they were made.

    Args:
        channels: The names of the network's outputs, for the run's picture.
        draw: Writes a further picture, after the scoring.
    """
    store = OutputStore(Path(output_dir))
    store.check_replaceable(METRICS)
    slices = len(evaluator.data_loader.dataset)  # type: ignore[union-attr, arg-type]
    with recording("evaluate") as run:
        with tqdm(desc="Scoring", total=evaluator.state.epoch_length, unit="batch") as bar:
            evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda _: bar.update())
            scores = scores_of(evaluator)
        entries = provenance(command.settings()["_meta_"], weights)
        with store.publish(METRICS) as path:
            write_json(path, {**entries, "data": "simulated", "slices": slices, **facts, **scores})
        for name, value in scores.items():
            logger.info("%-24s %.4f", name, value)
        run.note({"weights_sha256": entries.get("weights_sha256")})
        run.log({"slices": slices, **scores})
        finding = f"Scored on {slices} slices ({facts.get('data', 'simulated')})."
        log_image_report(run, "Evaluation", finding, scores, evaluator, channels)
        if draw is not None and (picture := draw()) is not None:
            log_picture(run, picture.name, picture.read_bytes())


def log_image_report(
    run: Run,
    title: str,
    finding: str,
    scores: Mapping[str, float],
    evaluator: SupervisedEvaluator,
    channels: Sequence[str],
) -> None:
    """Give a run its report: the scores, and what the network makes of the first example."""
    if run.files is None:
        return
    batch = next(iter(evaluator.data_loader))
    inputs, label, *extra = evaluator.prepare_batch(batch, evaluator.state.device)
    args, options = extra or ((), {})
    with eval_mode(evaluator.network):
        output = evaluator.inferer(inputs, evaluator.network, *args, **options)
    sections = [scores_section(scores)]
    if (found := _first_image(output, "pair")) is not None:
        truths = (_first_image(label, key) for key in ("fractions", "pair"))
        truth = next((t for t in truths if t is not None and t.shape == found.shape), None)
        sections.append(example_section(inputs[0].numpy(force=True), found, truth, channels))
    log_report(run, title, finding, [], sections)


def _first_image(batch: Tensor | Mapping[str, Tensor], key: str) -> Images | None:
    """The first of a batch of 2D images, or of those under `key`; None for anything else."""
    images = batch.get(key) if isinstance(batch, Mapping) else batch
    if not isinstance(images, Tensor) or images.ndim != 4:
        return None
    return images[0].float().numpy(force=True)


def _score_regions(config: Mapping[str, Any]) -> None:
    """Measure regions with the bundle's ``inference.json``, under the entries of `config`."""
    if config["input"] is None:
        raise InputError("--rois needs --input, the scan in which the regions lie.")
    root = Path(command.resolve("bundle_root"))
    defaults, inference = (
        ConfigParser.load_config_file(root / "configs" / name)
        for name in ("evaluate.json", "inference.json")
    )
    for name in (*_NOT_SHARED, *(name for name in defaults if name not in inference)):
        if name != "rois" and config[name] != defaults[name]:
            raise InputError(f"--{name} is for the simulated test set; with --rois, leave it out.")
    shared = {name: value for name, value in config.items() if name not in _NOT_SHARED}
    part = load_recipe(root, "inference.json", shared).build()
    dataset, evaluator, maps = map(part, ("dataset", "evaluator", "maps"))
    with recording("evaluate") as run:
        found = evaluate_regions(dataset, evaluator, maps, part("rois"), part("output_dir"))
        # The other scores are named after cells of the user's table.
        scores = {name: value for name, value in found.items() if name in ("regions", "vfa")}
        run.log(scores)
        finding = "Each region's values are in regions.csv, in the output folder."
        log_report(run, "Evaluation", finding, [], [scores_section(scores)])
