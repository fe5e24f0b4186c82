"""The blocks of I-MultiEncFusion-Net."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class ConvBlock(nn.Module):
    """A convolution, batch normalisation and a (leaky) ReLU.

    Small batches of unlike rocks have unlike statistics, which would blur the grey levels that
    tell minerals apart. So the statistics are frozen after `settling_steps`, and from then on are
    folded into the convolution, which is faster too. See also `keep_normalising`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 3,
        stride: int = 1,
        groups: int = 1,
        slope: float = 0.0,
        settling_steps: float = 100.0,
    ) -> None:
        super().__init__()
        self.stride, self.padding, self.groups = stride, (kernel - 1) // 2, groups
        self.slope, self.settling_steps = slope, settling_steps
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel, stride, self.padding, groups=groups, bias=False
        )
        nn.init.kaiming_normal_(self.conv.weight)
        self.norm = nn.BatchNorm2d(out_channels, eps=0.05)

    def forward(self, features: Tensor) -> Tensor:
        steps, mean = self.norm.num_batches_tracked, self.norm.running_mean
        variance = self.norm.running_var
        assert steps is not None and mean is not None and variance is not None  # noqa: PT018
        if self.training and bool(steps < self.settling_steps):
            features = self.norm(self.conv(features))
        else:
            scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
            weight, bias = self.conv.weight * scale.view(-1, 1, 1, 1), self.norm.bias - mean * scale
            features = functional.conv2d(
                features, weight, bias, self.stride, self.padding, groups=self.groups
            )
        return functional.leaky_relu_(features, self.slope) if self.slope > 0 else features.relu_()


def keep_normalising(*modules: nn.Module) -> None:
    """Never freeze these blocks' statistics: in a long chain, activations would grow unchecked."""
    for block in nn.ModuleList(modules).modules():
        if isinstance(block, ConvBlock):
            block.settling_steps = math.inf


class InceptionB(nn.Module):
    """Three branches, each a 1 x 1 convolution and then none, one or two of 3 x 3.

    They are joined with the input by a further 3 x 3 convolution. With `groups`, that many blocks
    run side by side on their own channels; all widths are those of one.
    """

    def __init__(
        self, in_channels: int, branches: tuple[int, int, int], out_channels: int, groups: int = 1
    ) -> None:
        super().__init__()
        self.groups = groups

        def block(inputs: int, outputs: int, kernel: int = 3) -> ConvBlock:
            return ConvBlock(groups * inputs, groups * outputs, kernel, groups=groups)

        self.branches = nn.ModuleList(
            nn.Sequential(
                block(in_channels, width, 1), *(block(width, width) for _ in range(depth))
            )
            for depth, width in enumerate(branches)
        )
        self.join = block(in_channels + sum(branches), out_channels)

    def forward(self, features: Tensor) -> Tensor:
        parts = [features]
        for branch in self.branches:
            parts.append(branch(features))
        by_group = [part.permute(0, 2, 3, 1).unflatten(3, (self.groups, -1)) for part in parts]
        return self.join(torch.cat(by_group, dim=4).flatten(3).permute(0, 3, 1, 2))


class NonLocalFeatures(nn.Module):
    """The mean of eight neighbours, each weighted by a function of its distance (equations 2-5).

    The neighbours are drawn at random, once, and are saved with the weights, so a result repeats.
    """

    offsets: Tensor

    def __init__(self, channels: int, hidden: int, neighbours: int = 8, reach: int = 3) -> None:
        super().__init__()
        self.reach = reach
        steps = torch.arange(-reach, reach + 1)
        offsets = torch.cartesian_prod(steps, steps)
        offsets = offsets[offsets.abs().amax(dim=1) > 1]  # The local branch covers the rest.
        self.register_buffer("offsets", offsets[torch.randperm(len(offsets))[:neighbours]])
        self.edge_weights = nn.Sequential(
            nn.Linear(1, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, channels),
        )
        self.output = ConvBlock(channels, channels, 1, slope=0.1)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[2], features.shape[3]
        padded = functional.pad(features, [self.reach] * 4, mode="replicate").permute(0, 2, 3, 1)
        starts: list[list[int]] = (self.offsets + self.reach).tolist()
        neighbours = torch.stack(
            [padded[:, at[0] : at[0] + rows, at[1] : at[1] + columns] for at in starts]
        )
        squares = (neighbours - features.permute(0, 2, 3, 1)).square().mean(dim=4, keepdim=True)
        weights = self.edge_weights(torch.sqrt(squares + 1e-6))
        return self.output((weights * neighbours).mean(dim=0).permute(0, 3, 1, 2))


class LNFA(nn.Module):
    """Local and non-local feature aggregation (equations 1 to 6); an ablation drops a branch."""

    def __init__(self, channels: int, hidden: int, local: bool, non_local: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList()
        if local:
            self.branches.append(ConvBlock(channels, channels, slope=0.1))
        if non_local:
            self.branches.append(NonLocalFeatures(channels, hidden))
        self.join = ConvBlock(len(self.branches) * channels, channels, 1, slope=0.1)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([branch(features) for branch in self.branches], dim=1))


class TransposedConv(nn.Module):
    """A 2 x 2 transposed convolution of stride 2, in a form that a CPU trains much faster."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, 4 * out_channels, 1, bias=False)
        # The four outputs of a pixel start out equal, so no checkerboard has to be unlearnt.
        self.conv.weight.data = self.conv.weight.data[:out_channels].repeat(4, 1, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        blocks = self.conv(features).permute(0, 2, 3, 1).unflatten(3, (2, 2, -1))
        return blocks.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


class DecoderBlock(nn.Module):
    """A 2 x 2 transposed convolution, the skip connection, and two 3 x 3 convolutions."""

    def __init__(self, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.up = TransposedConv(in_channels, out_channels)
        self.convs = nn.Sequential(
            ConvBlock(out_channels + skip_channels, out_channels),
            ConvBlock(out_channels, out_channels),
        )

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        features = self.up(features)
        return self.convs(torch.cat([features, skip.to(features.dtype)], dim=1))
