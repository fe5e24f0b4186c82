import pytest
import torch

from spectralzoo.simulation.stream import Stream
from spectralzoo.workflows.training.batches import stream_loader


class Numbers(Stream):
    def __iter__(self):
        return ({"number": torch.tensor(number)} for number in self.numbers())


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_the_second_of_three_ranks_resumes_on_its_own_batches_with_any_workers(workers):
    stream = Numbers()
    stream.take_batches(first=4, stride=3, batch_size=2)
    batches = iter(stream_loader(stream, 2, workers, "cpu"))
    assert [next(batches)["number"].tolist() for _ in range(3)] == [[8, 9], [14, 15], [20, 21]]
    assert stream.passed_over == 2
