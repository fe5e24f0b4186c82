"""The one training set-up: schedule, validation, tracking and export around MONAI's engines."""

import logging
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator, IterationEvents, SupervisedTrainer
from torch import nn
from tqdm import tqdm

from spectralzoo.io.errors import InputError
from spectralzoo.workflows.inferer import load_weights
from spectralzoo.workflows.scoring import scores_of
from spectralzoo.workflows.training.budget import Budget
from spectralzoo.workflows.training.export import BundleExport
from spectralzoo.workflows.training.optimizer import learning_rate_factor
from spectralzoo.workflows.training.tracking import RunLog

LOG_INTERVAL = 50
GRADIENT_CLIP = 1.0

logger = logging.getLogger(__name__)


def starting_point(
    network: nn.Module, weights: str | Path | None, device: str | torch.device
) -> nn.Module:
    """The network on its device: with the given weights, or as it was initialised."""
    return network.to(device) if weights is None else load_weights(network, weights, device)


class Export(Protocol):
    """Where the chosen weights go: a `BundleExport`, or something that holds them in memory."""

    def save(self, facts: Mapping[str, Any]) -> None: ...


class Training:
    """Trains within a budget, and keeps the weights that validate best as a runnable bundle.

    Args:
        experiment: the MLflow experiment.
        parameters: the settings to record. They must hold no path or name of a patient.
        validate_every: steps between validations; the last step is validated too.
        select_by: the validation score that picks the weights; with None, the last are kept.
        patience: stop early, after this many validations that did not improve that score.
        schedule: the factor on the learning rate, by the share of the budget that is spent.
    """

    def __init__(
        self,
        budget: Budget,
        export: Export,
        output_dir: str | Path,
        experiment: str,
        parameters: Mapping[str, Any],
        validate_every: int,
        select_by: str | None,
        lower_is_better: bool = False,
        patience: int | None = None,
        schedule: Callable[[float], float] = learning_rate_factor,
    ) -> None:
        if not (type(validate_every) is int and validate_every > 0):
            raise InputError(f"--validate_every is a whole number above 0, not {validate_every}.")
        if patience is not None and not (type(patience) is int and patience > 0):
            raise InputError(f"--patience is a whole number above 0, not {patience}.")
        self.budget, self.export, self.parameters = budget, export, parameters
        self.log = RunLog(Path(output_dir), experiment)
        self.validate_every, self.select_by = validate_every, select_by
        self.sign = -1 if lower_is_better else 1
        self.patience, self.schedule = patience, schedule
        self.best, self.since_best = -math.inf, 0
        self.losses: list[float] = []

    def run(self, trainer: SupervisedTrainer, validator: Evaluator) -> None:
        """Train until the budget is spent. A data loader that ends is started again."""
        base_rates = [group["lr"] for group in trainer.optimizer.param_groups]
        bar = tqdm(
            desc="Training", total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        )

        def before_update(_: Engine) -> None:
            factor = self.schedule(self.budget.progress(trainer.state.iteration - 1))
            for group, rate in zip(trainer.optimizer.param_groups, base_rates, strict=True):
                group["lr"] = rate * factor
            if not nn.utils.clip_grad_norm_(trainer.network.parameters(), GRADIENT_CLIP).isfinite():
                raise InputError("Training diverged; start again with a lower --learning_rate.")

        def after_step(_: Engine) -> None:
            step, output = trainer.state.iteration, trainer.state.output
            assert isinstance(output, dict)
            self.losses.append(output["loss"].item())
            progress = self.budget.progress(step)
            bar.update(100 * progress - bar.n)
            if step % LOG_INTERVAL == 0 or progress == 1:
                bar.set_postfix(step=step, loss=fmean(self.losses), refresh=False)
                self.log.log({"train.loss": fmean(self.losses)}, step)
                self.losses.clear()
            if step % self.validate_every == 0 or progress == 1:
                self._validate(validator, step)
            if progress == 1 or self.since_best == self.patience:
                trainer.terminate()

        trainer.add_event_handler(IterationEvents.BACKWARD_COMPLETED, before_update)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, after_step)
        trainer.state.epoch_length = sys.maxsize
        with self.log.running(self.parameters), bar:
            self.budget.start()
            if self.budget.steps == 0:
                self._validate(validator, 0)
            else:
                trainer.run()
        if isinstance(self.export, BundleExport):
            logger.info("The trained bundle is %s", self.export.target)

    def _validate(self, validator: Evaluator, step: int) -> None:
        scores = {f"validation.{name}": value for name, value in scores_of(validator).items()}
        merit = float(step)
        if self.select_by is not None:
            merit = self.sign * scores[f"validation.{self.select_by}"]
            logger.info("Step %d: %s is %.4g", step, self.select_by, self.sign * merit)
        self.since_best += 1
        if merit > self.best or self.best == -math.inf:
            self.best = max(self.best, merit)  # Never NaN, which compares as false.
            self.since_best = 0
            self.export.save({**self.parameters, "step": step, **scores})
        self.log.log(scores, step)
