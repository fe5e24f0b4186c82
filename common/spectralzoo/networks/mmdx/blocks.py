"""The transformer block of the encoder (TransNeXt) and of the decoder (CWViT)."""

from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.layers import TokenConv
from spectralzoo.networks.mmdx.attention import AggregatedAttention, ClassWiseQueries, PlainQueries


class ConvolutionalGLU(nn.Module):
    """TransNeXt's channel mixer: a gated linear unit whose gate sees a 3 x 3 neighbourhood."""

    def __init__(self, channels: int, mlp_ratio: int) -> None:
        super().__init__()
        hidden = 2 * channels * mlp_ratio // 3
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden), TokenConv(hidden, hidden, 3, padding=1, groups=hidden)
        )
        self.value = nn.Linear(channels, hidden)
        self.project = nn.Linear(hidden, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.project(functional.gelu(self.gate(tokens)) * self.value(tokens))


class TransformerBlock(nn.Module):
    """A TransNeXt block on (batch, rows, columns, channels); given ``materials``, a CWViT block."""

    def __init__(
        self,
        channels: int,
        heads: int,
        mlp_ratio: int,
        pool_size: int,
        materials: int | None = None,
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(channels)
        self.attention = AggregatedAttention(channels, heads, pool_size)
        self.queries = (
            PlainQueries(heads, channels // heads)
            if materials is None
            else ClassWiseQueries(heads, channels // heads, materials)
        )
        self.mixer_norm = nn.LayerNorm(channels)
        self.mixer = ConvolutionalGLU(channels, mlp_ratio)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.attention_norm(tokens)
        tokens = tokens + self.attention(normed, *self.queries(self.attention.unit_query(normed)))
        return tokens + self.mixer(self.mixer_norm(tokens))
