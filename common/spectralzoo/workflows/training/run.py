"""The one training set-up: schedule, validation, checkpoints and export around MONAI's engines."""

import logging
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents, SupervisedEvaluator, SupervisedTrainer
from torch import nn
from tqdm import tqdm

from spectralzoo.io.cases import folder_name
from spectralzoo.io.errors import InputError
from spectralzoo.workflows import ranks
from spectralzoo.workflows.inferer import load_weights
from spectralzoo.workflows.scoring import log_image_report, scores_of
from spectralzoo.workflows.tracking.artifacts import log_bundle
from spectralzoo.workflows.tracking.run import Run, recording
from spectralzoo.workflows.training import parallel
from spectralzoo.workflows.training.budget import Budget
from spectralzoo.workflows.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from spectralzoo.workflows.training.curves import StepMeter
from spectralzoo.workflows.training.export import TOKEN, BundleExport
from spectralzoo.workflows.training.optimizer import learning_rate_factor

LOG_INTERVAL = 50
GRADIENT_CLIP = 1.0
CHECKPOINT_SECONDS = 30

_VALIDATION = "validation."

logger = logging.getLogger(__name__)


def starting_point(
    network: nn.Module, weights: str | Path | None, device: str | torch.device
) -> nn.Module:
    """The network on its device: with the given weights, or as it was initialised."""
    return network.to(device) if weights is None else load_weights(network, weights, device)


class Training:
    """Trains within a budget, and leaves the network with the weights that validated best.

    The same command goes on from the last checkpoint. Under ``torchrun`` all ranks train together.

    Args:
        validate_every: steps between validations; the last step is validated too.
        select_by: the validation score that picks the weights; with None, the last are kept.
        export: gets the best weights so far, and is logged as the run's model.
        parameters: what to record beside the command's settings, with no patient's path or name.
        channels: the names of the network's outputs, for the run's picture.
        trial: tells the trainings of one command apart, in the names of their curves.
        patience: stop early, after this many validations that did not improve that score.
        schedule: the factor on the learning rate, by the share of the budget that is spent.
    """

    def __init__(
        self,
        budget: Budget,
        validate_every: int,
        select_by: str | None,
        export: BundleExport | None = None,
        parameters: Mapping[str, Any] | None = None,
        channels: Sequence[str] = (),
        trial: str | None = None,
        lower_is_better: bool = False,
        patience: int | None = None,
        schedule: Callable[[float], float] = learning_rate_factor,
    ) -> None:
        self.budget, self.export, self.parameters = budget, export, parameters or {}
        self.validate_every, self.select_by = validate_every, select_by
        self.channels, self.prefix = channels, f"{folder_name([trial])}/" if trial else ""
        self.sign = -1 if lower_is_better else 1
        self.patience, self.schedule = patience, schedule
        self.progress = Progress()

    def run(
        self, trainer: SupervisedTrainer, validator: SupervisedEvaluator, data_key: str = ""
    ) -> None:
        """Train until the budget is spent. A data loader that ends is started again.

        Args:
            data_key: A hash of the examples, if they can change while the settings do not.
        """
        with recording("train", resumable=True) as run:
            name = f"{folder_name([self.prefix, 'checkpoint', data_key])}.pt"
            checkpoint = run.progress and run.progress / name
            rates = [group["lr"] for group in trainer.optimizer.param_groups]
            if checkpoint and ranks.agreed(checkpoint.exists()):
                self.progress = load_checkpoint(checkpoint, trainer)
                logger.info("Resuming after step %d, from %s", self.progress.step, checkpoint)
            run.note(self._named({f"train.{key}": value for key, value in self.parameters.items()}))
            run.commit()
            if self.budget.steps == 0:
                self._validate(run, validator)
            elif self.progress.share < 1:
                self._train(run, trainer, validator, rates, checkpoint)
            validator.network.load_state_dict(self.progress.weights)
            if self.export is not None and ranks.is_first():
                self._publish(run, self.export, validator)

    def _train(
        self,
        run: Run,
        trainer: SupervisedTrainer,
        validator: SupervisedEvaluator,
        rates: Sequence[float],
        checkpoint: Path | None,
    ) -> None:
        progress, meter, saved_at = self.progress, StepMeter(), time.monotonic()
        bar = tqdm(
            desc="Training",
            total=100,
            initial=100 * progress.share,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            disable=not ranks.is_first(),
        )

        def before_update(_: Engine) -> None:
            for group, rate in zip(trainer.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * self.schedule(progress.share)
            if not nn.utils.clip_grad_norm_(trainer.network.parameters(), GRADIENT_CLIP).isfinite():
                raise InputError("Training diverged; start again with a lower --learning_rate.")

        def after_step(_: Engine) -> None:
            nonlocal saved_at
            step, output = trainer.state.iteration, trainer.state.output
            assert isinstance(output, dict)
            meter.done(output["loss"].item())
            # One clock decides, or the ranks would differ in their rates and their last step.
            progress.step, progress.share = step, ranks.agreed(self.budget.progress(step))
            is_validated = step % self.validate_every == 0 or progress.share == 1
            if is_validated:
                self._validate(run, validator)
            if progress.since_best == self.patience:
                progress.share = 1.0
            if step % LOG_INTERVAL == 0 or progress.share == 1:
                means, rate = meter.take(), trainer.optimizer.param_groups[0]["lr"]
                bar.set_postfix(step=step, loss=means["train.loss"], refresh=False)
                run.log(self._named({**means, "train.learning_rate": rate}), step)
            bar.update(100 * progress.share - bar.n)
            is_due = is_validated or time.monotonic() > saved_at + CHECKPOINT_SECONDS
            if is_due and checkpoint and ranks.is_first():
                progress.seconds = self.budget.seconds_spent()
                save_checkpoint(checkpoint, trainer, progress)
                run.commit()
                saved_at = time.monotonic()
            if progress.share == 1:
                trainer.terminate()
            meter.waiting()

        parallel.take_own_batches(trainer)
        parallel.average_gradients(trainer)
        trainer.add_event_handler(Events.ITERATION_STARTED, meter.working)
        trainer.add_event_handler(IterationEvents.BACKWARD_COMPLETED, before_update)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, after_step)
        trainer.state.epoch_length = sys.maxsize
        with bar:
            self.budget.start(progress.seconds)
            meter.waiting()
            trainer.run()

    def _validate(self, run: Run, validator: SupervisedEvaluator) -> None:
        progress = self.progress
        parallel.take_first_ranks_buffers(validator.network)
        found = ranks.agreed(scores_of(validator))
        scores = {_VALIDATION + name: float(value) for name, value in found.items()}
        merit = float(progress.step)
        if self.select_by is not None:
            merit = self.sign * scores[_VALIDATION + self.select_by]
            logger.info("Step %d: %s is %.4g", progress.step, self.select_by, self.sign * merit)
        progress.since_best += 1
        if merit > progress.merit or progress.merit == -math.inf:
            progress.merit = max(progress.merit, merit)  # Never NaN, which compares as false.
            progress.weights, progress.since_best = deepcopy(validator.network.state_dict()), 0
            facts = {**run.settings, **self.parameters, "step": progress.step, **scores}
            progress.facts = {**facts, TOKEN: run.token}
            if self.export is not None and ranks.is_first():
                self.export.save(progress.facts)
        run.log(self._named(scores), progress.step)

    def _publish(self, run: Run, export: BundleExport, validator: SupervisedEvaluator) -> None:
        facts = self.progress.facts
        export.save(facts)  # Since a kill, another training may have written its bundle there.
        logger.info("The trained bundle is %s", export.target)
        scores = {name: value for name, value in facts.items() if name.startswith(_VALIDATION)}
        finding = f"Of {self.progress.step} steps, the weights of step {facts['step']} are kept."
        log_image_report(run, "Training", finding, scores, validator, self.channels)
        log_bundle(run, export.target)

    def _named(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {self.prefix + name: value for name, value in values.items()}
