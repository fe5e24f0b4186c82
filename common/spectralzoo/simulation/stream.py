"""Endless training examples, of which each rank, worker or resumed training makes its own share."""

from collections.abc import Iterator
from itertools import count

from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info


class Stream(IterableDataset[dict[str, Tensor]]):
    """A subclass makes example ``n`` from its seed and ``n``, for each of `numbers`.

    Attributes:
        follows_network: It asks the network as that learns, so a worker's copy would be stale.
    """

    follows_network = False
    _first_batch, _stride, _batch_size = 0, 1, 1

    def take_batches(self, first: int, stride: int, batch_size: int) -> None:
        """From now on, yield only the batches ``first``, ``first + stride``, and so on."""
        self._first_batch, self._stride, self._batch_size = first, stride, batch_size

    @property
    def passed_over(self) -> int:
        """How many examples of this share lie before the first that is yielded."""
        return self._first_batch // self._stride * self._batch_size

    def numbers(self) -> Iterator[int]:
        """A loader asks its workers in turn, so their number does not change its batches."""
        worker = get_worker_info()
        turn, workers = (0, 1) if worker is None else (worker.id, worker.num_workers)
        for batch in count(self._first_batch + turn * self._stride, workers * self._stride):
            yield from range(batch * self._batch_size, (batch + 1) * self._batch_size)
