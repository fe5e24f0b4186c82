"""A classifier as a config builds it: fit it, and ask it for probabilities and explanations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from torch import Tensor, nn

from spectralzoo.analysis import explanations, roc
from spectralzoo.analysis.comparison import Predictions
from spectralzoo.analysis.roc import Floats
from spectralzoo.io.cases import digest
from spectralzoo.workflows.classification.examples import Batch, Examples, batches
from spectralzoo.workflows.classification.recipe import Recipe
from spectralzoo.workflows.classification.splits import Fold
from spectralzoo.workflows.classification.trained import trained_entries, weights_record
from spectralzoo.workflows.tracking.privacy import HIDDEN, public_settings
from spectralzoo.workflows.training.budget import Budget
from spectralzoo.workflows.training.export import BundleExport
from spectralzoo.workflows.training.run import Training

# Between validations that choose nothing, and are only logged.
_QUIET_STEPS = 250


class Model:
    """The network of a config's evaluator, with the way in which that evaluator feeds it.

    Args:
        threshold: The probability from which the second of two classes is called.
    """

    def __init__(self, evaluator: SupervisedEvaluator, threshold: float = 0.5) -> None:
        self.evaluator, self.threshold = evaluator, threshold
        self.network: nn.Module = evaluator.network
        self._outputs: list[tuple[Tensor, Tensor]] = []
        evaluator.add_event_handler(Events.STARTED, self._outputs.clear)
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._score)

    def predict(self, examples: Examples) -> Predictions:
        """The probabilities and calls for at least one example."""
        loader, own = self._batches(examples), self.evaluator.data_loader
        self._feed(loader)
        try:
            self.evaluator.run()
        finally:
            self._feed(own)
        return Predictions.at(self._probabilities(), self.threshold)

    def grad_cam(
        self, examples: Examples, layer: str, shape: Sequence[int], target: int | None = None
    ) -> Tensor:
        """Maps (cases, *shape) in [0, 1] of the evidence for `target`, or for each case's label."""
        module = self.network.get_submodule(layer)
        maps = []
        for batch, forward in self._passes(examples):
            labels = batch["label"].to(self.evaluator.state.device)
            targets = labels if target is None else torch.full_like(labels, target)
            maps.append(explanations.grad_cam(forward, module, targets, shape).cpu())
        return torch.cat(maps)

    def features(self, examples: Examples, layer: str) -> Floats:
        """The mean over space of a layer's output, shape (cases, channels)."""
        module = self.network.get_submodule(layer)
        found = [explanations.pooled_features(run, module) for _, run in self._passes(examples)]
        return torch.cat(found).cpu().double().numpy()

    def prepared(self, examples: Examples) -> Batch:
        """A few examples as one batch, as the network gets it."""
        return self._batches(examples).collate_fn([examples[n] for n in range(len(examples))])

    def _batches(self, examples: Examples) -> Any:
        own: Any = self.evaluator.data_loader
        loader = batches(examples, own.batch_size)
        loader.collate_fn = own.collate_fn
        return loader

    def _feed(self, loader: Any) -> None:
        self.evaluator.data_loader, self.evaluator.state.epoch_length = loader, len(loader)

    def _passes(self, examples: Examples) -> Iterator[tuple[Batch, Callable[[], Tensor]]]:
        """Each batch, and a function that runs the network on it."""
        self.network.eval()
        for batch in self._batches(examples):
            first, _, others, _ = self.evaluator.prepare_batch(batch, self.evaluator.state.device)
            yield batch, partial(self.evaluator.inferer, first, self.network, *others)

    def _collect(self, engine: Engine) -> None:
        output: Any = engine.state.output
        self._outputs.append((output["pred"].cpu(), output["label"].cpu()))

    def _probabilities(self) -> Floats:
        return torch.cat([logits for logits, _ in self._outputs]).double().softmax(dim=1).numpy()

    def _score(self, engine: Engine) -> None:
        labels = torch.cat([labels for _, labels in self._outputs]).numpy()
        if labels.min() >= 0:
            probabilities = self._probabilities()
            right = probabilities[np.arange(len(labels)), labels]
            engine.state.metrics["cases.auroc"] = roc.auroc(labels, probabilities)
            engine.state.metrics["cases.log_loss"] = float(-np.log(right + 1e-12).mean())


def classifier_training(
    steps_per_epoch: int,
    max_steps: int | None,
    max_minutes: float | None,
    epochs: int | None,
    default_steps: int,
    patience: int | None,
    **options: Any,
) -> Training:
    """A training that is counted in epochs, for a ``train.json``'s ``training``.

    Args:
        epochs: The budget, unless `max_steps` or `max_minutes` is given; else `default_steps`.
        patience: Stop after this many epochs with no better validation AUROC, and keep the best
            weights. With None the last are kept: few validation cases would pick a lucky step.
        options: For `Training`.
    """
    steps = default_steps if epochs is None else epochs * steps_per_epoch
    return Training(
        Budget(max_steps, max_minutes, steps),
        validate_every=max(steps_per_epoch, 1 if patience else _QUIET_STEPS),
        select_by="cases.auroc" if patience else None,
        patience=patience,
        **options,
    )


def fit(recipe: Recipe, examples: Examples, fold: Fold) -> tuple[Model, Mapping[str, Any]]:
    """Train a new network by a ``train.json``; return it with the facts of its training."""
    validation = examples.subset(fold.validation)
    data = {"train#dataset": examples.subset(fold.train), "validate#dataset": validation}
    part = recipe.where(**data).build()
    torch.manual_seed(part("seed"))
    model, training = Model(part("validate#evaluator")), part("training")
    training.run(part("train#trainer"), model.evaluator, data_key(examples, fold))
    model.threshold = roc.best_threshold(validation.labels, model.predict(validation).probabilities)
    return model, {
        **training.progress.facts,
        **public_settings(recipe.entries),
        **training.parameters,
    }


def export_bundle(recipe: Recipe, model: Model, facts: Mapping[str, Any], folder: Path) -> Path:
    """Write what a ``train.json`` has trained as ``folder/bundle``."""
    part, entries = recipe.build(), trained_entries(recipe, model.threshold)
    export = BundleExport(
        model.network,
        part("bundle_root"),
        folder,
        entries,
        record=weights_record(recipe, model.threshold),
        inputs=part("input_formats"),
        outputs=entries["classes"],
    )
    own = {"input": HIDDEN, "classes": ", ".join(entries["classes"]), "threshold": model.threshold}
    export.save({**facts, **own})
    return export.target


def data_key(examples: Examples, fold: Fold) -> str:
    """A hash of what a fold trains and validates on."""
    rows = fold.train.tolist(), fold.validation.tolist()
    return digest(examples.keys, examples.labels.tolist(), *rows)
