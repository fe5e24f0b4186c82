import math

import pytest
import torch
from torch.nn import functional

from spectralzoo.networks.generator import DectGenerator
from spectralzoo.networks.mmdx import MMDX
from spectralzoo.networks.mmdx.attention import AggregatedAttention, ClassWiseQueries, PositionBias
from spectralzoo.networks.mmdx.xfam import XIGB
from spectralzoo.networks.precision import mixed_precision
from spectralzoo.physics.bases import Basis, load_basis

BASIS = load_basis()


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 1), (65, 97), (138, 138)])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@torch.no_grad()
def test_any_size_gives_the_scan_back_and_fractions_on_the_simplex(shape, precision):
    scan = (1500 * torch.randn(2, 1, *shape)).clamp(min=-1100)
    scan[0, 0, 0, 0] = 30000
    with mixed_precision("cpu", precision):
        pair = DectGenerator(BASIS).eval()(scan, 0.7, (0.5, 0.8))
        fractions = MMDX(BASIS).eval()(pair)
    assert torch.allclose(0.7 * pair[:, :1] + 0.3 * pair[:, 1:], scan, atol=0.01)
    assert (fractions.shape, fractions.dtype) == ((2, 5, *shape), torch.float32)
    assert fractions.min() >= 0
    assert torch.allclose(fractions.sum(dim=1), torch.ones(1), atol=1e-5)


@pytest.mark.parametrize(("kind", "channels"), [(DectGenerator, 1), (MMDX, 2)])
def test_one_small_patch_can_be_trained_on(kind, channels):
    assert kind(BASIS).train()(200 * torch.randn(1, channels, 32, 32)).isfinite().all()


def test_mmdx_takes_any_number_of_materials():
    three = Basis("three", BASIS.materials[:3], BASIS.composition)
    assert MMDX(three).eval()(torch.zeros(1, 2, 16, 16)).shape == (1, 3, 16, 16)


@pytest.mark.parametrize("preset", ["compact", "paper"])
@pytest.mark.parametrize(("kind", "channels"), [(DectGenerator, 1), (MMDX, 2)])
def test_a_step_reaches_every_parameter_and_lowers_the_loss(kind, channels, preset):
    network, images = kind(BASIS, preset), 200 * torch.randn(2, channels, 128, 64)
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    print(f"{kind.__name__}, {preset}: {sum(p.numel() for p in trained.values()):,} parameters")

    def loss():
        output = network(images, 0.5, (2, 2)) / 100 if kind is DectGenerator else network(images)
        return (output[:, 0] - output[:, 1]).square().mean()

    before = loss()
    before.backward()
    assert [name for name, p in trained.items() if p.grad is None or not p.grad.any()] == []
    torch.optim.Adam(trained.values(), lr=1e-5).step()
    with torch.no_grad():
        assert loss() < before


@pytest.mark.parametrize("band_values", [1, 10_000])
@torch.no_grad()
def test_class_wise_attention_equals_equations_13_to_17_written_out(monkeypatch, band_values):
    monkeypatch.setattr("spectralzoo.networks.mmdx.attention.BAND_VALUES", band_values)
    heads, width, rows, columns = 2, 4, 4, 6
    attention, queries = (
        AggregatedAttention(8, heads, pool_size=2),
        ClassWiseQueries(heads, width, 3),
    )
    attention.local_bias.normal_()
    tokens = torch.randn(1, rows, columns, 8)
    row, column = 2, 1
    window = tokens[0, row - 1 : row + 2, column - 1 : column + 2].reshape(9, 8)
    seen = torch.cat([window, attention._pool(tokens).reshape(4, 8)])
    keys, values = attention.key_value(seen).view(13, 2, heads, width).unbind(1)
    query = functional.normalize(attention.query(tokens[0, row, column]).view(heads, width), dim=1)
    pooled_bias = PositionBias.expand(
        *attention.pooled_bias(rows, columns, 2, torch.ones(heads, 1))
    )
    result = []
    for head, q in enumerate(query):
        q_cws = queries.merge_embeddings(
            torch.cat([q + e for e in queries.embeddings[head]]).softmax(0)
        )
        q_cwa = queries.merge_tokens((q @ queries.tokens[head]).softmax(0))
        bias = torch.cat([attention.local_bias[head], pooled_bias[head, row * columns + column]])
        scale = functional.softplus(attention.temperature[head]) * math.log(13)
        weights = (scale * (functional.normalize(keys[:, head], dim=1) @ q_cws + bias)).softmax(0)
        result.append((weights[:9] + q_cwa) @ values[:9, head] + weights[9:] @ values[9:, head])
    expected = attention.project(torch.cat(result))
    found = attention(tokens, *queries(attention.unit_query(tokens)))
    assert torch.allclose(found[0, row, column], expected, atol=1e-4)


def test_xigb_relates_the_energies_by_equations_8_and_9():
    block, low, high = XIGB(4), torch.rand(1, 3, 3, 4), torch.rand(1, 3, 3, 4)
    from_high, from_low = block(low, high)
    alpha = 1.4 * block.alpha(torch.cat([low, high], dim=-1))
    assert torch.allclose(from_low, alpha * math.exp(0.2 + 0.2 - 0.1 - 0.2) * low)
    assert torch.allclose(from_high * from_low, low * high)
