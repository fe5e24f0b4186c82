import pytest
import torch

from spectralzoo.networks.generator.blocks import CrossScan
from spectralzoo.networks.generator.selective_scan import selective_scan


def plain_loop(values, step, rate, into, out_of):
    hidden, results = 0, []
    for u, delta, b, c in zip(values, step, into, out_of, strict=True):
        hidden = (delta * rate).exp() * hidden + delta * u * b.movedim(-1, 0)[..., None]
        results.append((hidden * c.movedim(-1, 0)[..., None]).sum(dim=0))
    return torch.stack(results)


@pytest.mark.parametrize("length", [1, 2, 16, 37, 300])
@pytest.mark.parametrize("largest_step", [0.01, 1, 500])
def test_values_and_gradients_equal_a_plain_loop(length, largest_step):
    torch.manual_seed(length)
    values, into, out_of = (torch.randn(length, 2, n, dtype=torch.float64) for n in (5, 3, 3))
    step, rate = largest_step * torch.rand_like(values), -torch.rand(3, 2, 5, dtype=torch.float64)
    inputs = [tensor.requires_grad_() for tensor in (values, step, rate, into, out_of)]
    fast, slow = selective_scan(*inputs), plain_loop(*inputs)
    assert torch.allclose(fast, slow)
    direction = torch.randn_like(fast)
    for ours, expected in zip(
        torch.autograd.grad(fast, inputs, direction),
        torch.autograd.grad(slow, inputs, direction),
        strict=True,
    ):
        assert torch.allclose(ours, expected, atol=1e-7)


def test_the_four_directions_each_return_to_their_own_pixels():
    torch.manual_seed(0)
    scan, tokens = CrossScan(channels=6, states=2), torch.randn(2, 3, 5, 6)
    by_row = [(row, column) for row in range(3) for column in range(5)]
    by_column = [(row, column) for column in range(5) for row in range(3)]
    expected = tokens * scan.skip
    for direction, order in enumerate([by_row, by_column, by_row[::-1], by_column[::-1]]):
        path = torch.stack([tokens[:, row, column] for row, column in order])
        low_rank, into, out_of = (path @ scan.select[direction]).split(scan.widths, dim=-1)
        step = low_rank @ scan.step_weight[direction] + scan.step_bias[direction]
        rate = -scan.log_rate[:, direction].exp()
        scanned = plain_loop(path, torch.nn.functional.softplus(step), rate, into, out_of)
        for (row, column), value in zip(order, scanned, strict=True):
            expected[:, row, column] += value
    assert torch.allclose(scan(tokens), expected, atol=1e-5)
