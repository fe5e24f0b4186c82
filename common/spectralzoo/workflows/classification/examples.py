"""Read each row's input once, keep it in a cache, and serve it in batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from monai.engines import PrepareBatch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate
from tqdm import tqdm

from spectralzoo.analysis.roc import Indices
from spectralzoo.io.case_table import CaseTable, listing
from spectralzoo.io.errors import InputError
from spectralzoo.io.files import replacing
from spectralzoo.io.tables import Row
from spectralzoo.workflows.failures import describe

Batch = dict[str, Tensor]

_MEMORY_BYTES = 512 << 20


class Reader(Protocol):
    """Turns a row into an example: tensors of one shape for all rows, and a list of ``notes``."""

    @property
    def description(self) -> str:
        """What a network sees of a case, in a sentence or two for the report."""

    def key(self, row: Row) -> str:
        """A hash of all that decides the example: the row's files and the reader's settings."""

    def __call__(self, row: Row) -> dict[str, Any]:
        """The example. Raises `InputError` if the row cannot be used."""


@dataclass(frozen=True)
class Examples(Dataset[Batch]):
    """Some cases' tensors, each with its ``label``. Those that do not fit in memory are files."""

    items: Sequence[Batch | Path]
    labels: Indices
    keys: Sequence[str]
    notes: Sequence[Sequence[str]]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Batch:
        item = self.items[index]
        tensors = _load(item)[0] if isinstance(item, Path) else item
        return {**tensors, "label": torch.tensor(self.labels[index])}

    def subset(self, rows: Indices) -> Examples:
        return Examples(
            [self.items[row] for row in rows],
            self.labels[rows],
            [self.keys[row] for row in rows],
            [self.notes[row] for row in rows],
        )

    def note_counts(self) -> dict[str, int]:
        """How many cases have each note."""
        return dict(Counter(note for notes in self.notes for note in notes))


def read_examples(cases: CaseTable, reader: Reader, cache: Path) -> Examples:
    """Every row's example. Rows that cannot be read are listed together, after the last."""
    examples, failures = read_usable_examples(cases, reader, cache)
    if failures:
        raise failure(cases, failures)
    return examples


def read_usable_examples(
    cases: CaseTable, reader: Reader, cache: Path
) -> tuple[Examples, dict[int, str]]:
    """The examples of the rows that can be read, and the reason for each row that cannot."""
    cache.mkdir(parents=True, exist_ok=True)
    items: list[Batch | Path] = []
    keys, notes, failures, held_bytes = [], [], {}, 0
    # The bar shows only on a terminal: elsewhere, a refusal must stay one line.
    for index, row in enumerate(
        tqdm(cases.rows, "Reading", unit="case", disable=None, leave=False)
    ):
        try:
            path = cache / f"{reader.key(row)}.pt"
            tensors, remarks = _load(path) if path.exists() else _save(reader(row), path)
        except (InputError, OSError) as error:
            if (reason := describe(error)) is None:
                raise
            failures[index] = reason
            continue
        held_bytes += sum(tensor.nbytes for tensor in tensors.values())
        items.append(tensors if held_bytes < _MEMORY_BYTES else path)
        keys.append(path.stem)
        notes.append(remarks)
    usable = [index for index in range(len(cases)) if index not in failures]
    return Examples(items, cases.labels[usable], keys, notes), failures


def one_example(example: dict[str, Any]) -> Examples:
    """What a `Reader` gave for one case, with no label."""
    tensors, notes = _parted(example)
    return Examples([tensors], np.array([-1]), [""], [notes])


def failure(cases: CaseTable, failures: Mapping[int, str]) -> InputError:
    """One error for all the rows that could not be read."""
    lines = listing(cases.rows[index].line for index in failures)
    return InputError(
        f"{cases.table.path}: {len(failures)} of {len(cases)} rows cannot be read ({lines}). "
        f"The first: {next(iter(failures.values()))}"
    )


def batches(
    dataset: Examples,
    batch_size: int,
    transforms: Sequence[Callable[[Batch], Batch]] = (),
    shuffle: bool = False,
) -> DataLoader[Batch]:
    """Batches of examples. The transforms see a whole batch, which is far faster than one by one.

    Shuffled batches are all of one size, since a batch of one breaks batch normalisation.
    """
    if shuffle and batch_size < 2:
        raise InputError(f"--batch_size is a whole number above 1 in training, not '{batch_size}'.")

    def collate(examples: list[Batch]) -> Batch:
        batch = default_collate(examples)
        for transform in transforms:
            batch = transform(batch)
        return batch

    # A config's own dataset is empty, until a fold takes its place.
    size, shuffle = max(1, min(batch_size, len(dataset))), shuffle and len(dataset) > 0
    return DataLoader(dataset, size, shuffle=shuffle, drop_last=shuffle, collate_fn=collate)


class PrepareCases(PrepareBatch):
    """Give the network a batch's tensors under `keys`, in that order, and the loss its labels."""

    def __init__(self, keys: Sequence[str] = ("image",)) -> None:
        self.keys = tuple(keys)

    def __call__(
        self,
        batchdata: Mapping[str, Tensor],
        device: str | torch.device | None = None,
        non_blocking: bool = False,
        **kwargs: Any,
    ) -> tuple[Tensor, Tensor, tuple[Tensor, ...], dict[str, Any]]:
        first, *others = (batchdata[key].to(device) for key in self.keys)
        return first, batchdata["label"].to(device), tuple(others), {}


def _save(example: dict[str, Any], path: Path) -> tuple[Batch, list[str]]:
    with replacing(path, unique=True) as partial, partial.open("wb") as file:
        torch.save(example, file)
    return _parted(example)


def _load(path: Path) -> tuple[Batch, list[str]]:
    return _parted(torch.load(path, weights_only=True))


def _parted(example: dict[str, Any]) -> tuple[Batch, list[str]]:
    tensors = {name: value for name, value in example.items() if name != "notes"}
    return tensors, list(example.get("notes", ()))
