"""TransNeXt's aggregated attention and its class-wise form, on (batch, rows, columns, channels)."""

import math
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import as_image, as_tokens

WINDOW = 3
NEIGHBOURS = WINDOW**2
BAND_VALUES = 1 << 20


class AggregatedAttention(nn.Module):
    """One softmax over a token's 3 x 3 window and a pooled view of the whole image.

    Equations 13, 15 and 16. The pooled view has a fixed number of cells, so the cost grows with
    the number of pixels and no faster.
    """

    def __init__(self, channels: int, heads: int, pool_size: int) -> None:
        super().__init__()
        self.heads, self.pool_size, self.head_width = heads, pool_size, channels // heads
        self.band_values = BAND_VALUES
        self.query = nn.Linear(channels, channels)
        self.key_value = nn.Linear(channels, 2 * channels)
        self.before_pooling = nn.Sequential(nn.Linear(channels, channels), nn.GELU())
        self.pooled_norm = nn.LayerNorm(channels)
        self.temperature = nn.Parameter(torch.ones(heads, 1))
        self.local_bias = nn.Parameter(torch.zeros(heads, NEIGHBOURS))
        self.pooled_bias = PositionBias(heads)
        self.project = nn.Linear(channels, channels)

    def unit_query(self, tokens: Tensor) -> Tensor:
        """(..., heads, width), of which `PlainQueries` or `ClassWiseQueries` make the arguments."""
        return _unit(self.query(tokens).unflatten(-1, (self.heads, -1)))

    def forward(self, tokens: Tensor, similarity_query: Tensor, positional: Tensor) -> Tensor:
        batch, rows, columns, _ = tokens.shape
        local_keys, local_values = [_windows(part) for part in self._keys_and_values(tokens)]
        pooled_keys, pooled_values = [
            _by_head(part) for part in self._keys_and_values(self._pool(tokens))
        ]
        neighbours, cells = len(local_keys), self.pool_size * self.pool_size

        # Length-scaled cosine attention; the scale goes on the small operands.
        scale = functional.softplus(self.temperature) * math.log(neighbours + cells)
        scaled = (similarity_query * scale).to(pooled_keys.dtype)
        local = torch.stack([(scaled * key).sum(dim=-1) for key in local_keys], dim=-1)
        local = local + (scale * self.local_bias).to(local.dtype)
        bias_by_row, across = self.pooled_bias(rows, columns, self.pool_size, scale)

        # Bands of rows keep the similarities, by far the largest tensor, in a CPU's cache.
        per_row = batch * self.heads * columns * cells
        band = max(self.band_values // per_row, 1) if tokens.is_cpu else rows
        local_weights, results = [], []
        for band_query, band_local, band_bias in zip(  # noqa: B905
            scaled.split(band, dim=1), local.split(band, dim=1), bias_by_row.split(band, dim=1)
        ):
            pooled = _by_head(band_query) @ pooled_keys.transpose(2, 3)
            pooled += self.pooled_bias.expand(band_bias, across)
            weights = torch.cat([_by_head(band_local), pooled], dim=-1).softmax(dim=-1)
            local_weights.append(_by_pixel(weights[..., :neighbours], columns))
            results.append(_by_pixel(weights[..., neighbours:] @ pooled_values, columns))

        result, weights = torch.cat(results, dim=1), torch.cat(local_weights, dim=1) + positional
        for weight, value in zip(weights.split(1, dim=-1), local_values):  # noqa: B905
            result = torch.addcmul(result, weight.to(value.dtype), value)
        return self.project(result.flatten(3))

    def _keys_and_values(self, tokens: Tensor) -> list[Tensor]:
        keys, values = self.key_value(tokens).unflatten(-1, (2, self.heads, -1)).unbind(3)
        return [_unit(keys), values]

    def _pool(self, tokens: Tensor) -> Tensor:
        pooled = functional.adaptive_avg_pool2d(
            as_image(self.before_pooling(tokens)), self.pool_size
        )
        return self.pooled_norm(as_tokens(pooled))


class PlainQueries(nn.Module):
    """TransNeXt's query embedding and positional tokens."""

    def __init__(self, heads: int, head_width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.02 * torch.randn(heads, head_width))
        self.tokens = nn.Parameter(0.02 * torch.randn(heads, head_width, NEIGHBOURS))

    def forward(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """For a query (..., heads, width): the query to compare, and weights (..., heads, 9)."""
        return query + self.embedding, torch.einsum("...hd,hdn->...hn", query, self.tokens)


class ClassWiseQueries(nn.Module):
    """CWViT's queries, with an embedding (equation 14) and tokens (equation 17) per material."""

    def __init__(self, heads: int, head_width: int, materials: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.5 * torch.randn(heads, materials, head_width))
        self.tokens = nn.Parameter(torch.randn(heads, head_width, materials * NEIGHBOURS))
        self.merge_embeddings = nn.Linear(materials * head_width, head_width)
        self.merge_tokens = nn.Linear(materials * NEIGHBOURS, NEIGHBOURS)

    def forward(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """For a query (..., heads, width): the query to compare, and weights (..., heads, 9)."""
        embedded = (query[..., None, :] + self.embeddings.to(query.dtype)).flatten(-2)
        positional = torch.einsum("...hd,hdn->...hn", query, self.tokens)
        return (
            self.merge_embeddings(embedded.softmax(dim=-1)),
            self.merge_tokens(positional.softmax(dim=-1)),
        )


class PositionBias(nn.Module):
    """A continuous bias of the log-spaced offset between a token and a pooled cell.

    The small network runs on a fixed lattice and is interpolated, which suits any image size.
    """

    LATTICE: Final[int] = 15

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, heads))

    def forward(
        self, rows: int, columns: int, pool_size: int, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The bias times a scale (heads, 1), as a factor for the rows and one for the columns."""
        lattice = torch.linspace(-1, 1, self.LATTICE, device=scale.device)
        table = self.network(torch.cartesian_prod(lattice, lattice)).T * scale
        down, across = [_interpolation(count, pool_size, lattice) for count in [rows, columns]]
        by_row = torch.einsum("rpi,hij->hrpj", down, table.unflatten(1, (self.LATTICE, -1)))
        return by_row, across

    @staticmethod
    def expand(by_row: Tensor, across: Tensor) -> Tensor:
        """The bias (heads, rows * columns, pool_size ** 2), from any of the first factor's rows."""
        return torch.einsum("hrpj,cqj->hrcpq", by_row, across).flatten(3).flatten(1, 2)


def _interpolation(count: int, pool_size: int, lattice: Tensor) -> Tensor:
    """Weights (count, pool_size, lattice) that read a table at each token's offset to each cell."""
    tokens, cells = [(torch.arange(n, device=lattice.device) + 0.5) / n for n in [count, pool_size]]
    offset = tokens[:, None, None] - cells[:, None]
    spaced = offset.sign() * (8 * offset.abs()).log1p() / math.log(9)
    return (1 - (spaced - lattice).abs() * (len(lattice) - 1) / 2).relu()


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(dim=-1, keepdim=True) + 1e-6).rsqrt()


def _windows(tokens: Tensor, side: int = WINDOW) -> list[Tensor]:
    """The nine shifted views of (batch, rows, columns, heads, width), zero beyond the edge."""
    rows, columns = tokens.shape[1:3]
    padded = functional.pad(tokens, [0, 0, 0, 0, 1, 1, 1, 1])
    corners = [divmod(index, side) for index in range(side * side)]
    return [padded[:, row : row + rows, column : column + columns] for row, column in corners]


def _by_head(tokens: Tensor) -> Tensor:
    """(batch, rows, columns, heads, n) to (batch, heads, rows * columns, n)."""
    return tokens.flatten(1, 2).transpose(1, 2)


def _by_pixel(heads: Tensor, columns: int) -> Tensor:
    """The inverse of :func:`_by_head`."""
    return heads.transpose(1, 2).unflatten(1, (-1, columns))
