"""VMamba's visual state space block and the paper's ConVSS block, on (batch, rows, columns, C)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.networks.generator.selective_scan import selective_scan
from spectralzoo.networks.layers import TokenConv

DIRECTIONS = 4


class CrossScan(nn.Module):
    """Selective scans along rows and along columns, forwards and backwards, summed (SS2D)."""

    def __init__(self, channels: int, states: int) -> None:
        super().__init__()
        rank = math.ceil(channels / 16)
        self.widths = [rank, states, states]
        self.select = nn.Parameter(
            torch.randn(DIRECTIONS, channels, sum(self.widths)) / channels**0.5
        )
        self.step_weight = nn.Parameter(torch.randn(DIRECTIONS, rank, channels) / (3 * rank) ** 0.5)
        first_steps = torch.logspace(-1.5, -0.3, channels).repeat(DIRECTIONS, 1, 1)
        self.step_bias = nn.Parameter(first_steps.expm1().log())
        rates = torch.arange(1.0, states + 1).view(states, 1, 1, 1)
        self.log_rate = nn.Parameter(rates.log().repeat(1, DIRECTIONS, 1, channels))
        self.skip = nn.Parameter(torch.ones(channels))

    def forward(self, tokens: Tensor) -> Tensor:
        batch, rows, columns, _ = tokens.shape
        by_row = tokens.permute(1, 2, 0, 3).flatten(0, 1)
        by_column = tokens.permute(2, 1, 0, 3).flatten(0, 1)
        # (length, direction, batch, channels)
        paths = torch.stack([by_row, by_column, by_row.flip(0), by_column.flip(0)], dim=1)
        selected = torch.einsum("ldbc,dcs->ldbs", paths, self.select)
        low_rank_step, into, out_of = selected.float().split(self.widths, dim=-1)
        step = torch.einsum("ldbr,drc->ldbc", low_rank_step, self.step_weight).contiguous()
        step = functional.softplus(step + self.step_bias)
        scanned = selective_scan(paths.float(), step, -self.log_rate.exp(), into, out_of)
        forwards, backwards = scanned.chunk(2, dim=1)
        by_row, by_column = (forwards + backwards.flip(0)).unbind(1)
        by_row = by_row.reshape(rows, columns, batch, -1).permute(2, 0, 1, 3)
        by_column = by_column.reshape(columns, rows, batch, -1).permute(2, 1, 0, 3)
        return tokens * self.skip + by_row + by_column


class VSS(nn.Module):
    """VMamba's gated block around the cross scan."""

    def __init__(self, channels: int, states: int, expansion: float) -> None:
        super().__init__()
        inner = round(channels * expansion)
        self.norm = nn.LayerNorm(channels)
        self.expand = nn.Linear(channels, 2 * inner, bias=False)
        self.local = TokenConv(inner, inner, 3, padding=1, groups=inner)
        self.scan = CrossScan(inner, states)
        self.scan_norm = nn.LayerNorm(inner)
        self.project = nn.Linear(inner, channels, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        values, gate = self.expand(self.norm(tokens)).chunk(2, dim=-1)
        scanned = self.scan(functional.silu(self.local(values)))
        return self.project(self.scan_norm(scanned) * functional.silu(gate))


class ConVSS(nn.Module):
    """Equation 1: ``x + Conv(VSS(x) + ReLU(Conv(x)))``, with 1 x 1 convolutions."""

    def __init__(self, channels: int, states: int, expansion: float) -> None:
        super().__init__()
        self.vss = VSS(channels, states, expansion)
        self.branch = nn.Linear(channels, channels)
        self.merge = nn.Linear(channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.merge(self.vss(tokens) + self.branch(tokens).relu())
