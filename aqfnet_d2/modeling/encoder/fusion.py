"""The block that fuses two pyramid levels: D-FINE's RepNCSPELAN4. All maps are (B, C, H, W)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.modeling.layers import ConvNorm, Fusable, channels_last_gradient, enlarged_to


class RepConv(Fusable):
    """A 3×3 and a 1×1 branch, which become one convolution in evaluation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.dense: nn.Module = ConvNorm(channels, channels, 3, act=None)
        self.pointwise: nn.Module = ConvNorm(channels, channels, act=None)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.dense(x) + self.pointwise(x))

    @torch.no_grad()
    def fused(self) -> nn.Module:
        # `fuse` works from the leaves up, so each branch is a plain convolution by now.
        self.dense.get_parameter("weight")[:, :, 1:2, 1:2] += self.pointwise.get_parameter("weight")
        self.dense.get_parameter("bias").add_(self.pointwise.get_parameter("bias"))
        return nn.Sequential(self.dense, nn.SiLU(inplace=True))


class CSPStage(nn.Module):
    def __init__(self, inputs: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.entry = ConvNorm(inputs, hidden)
        self.blocks = nn.Sequential(*(RepConv(hidden) for _ in range(depth)))
        self.bypass = ConvNorm(inputs, hidden)
        self.exit = ConvNorm(hidden, hidden, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.exit(self.blocks(self.entry(x)) + self.bypass(x))


class FusionBlock(Fusable):
    """A level and a neighbouring one, of C channels each, to one map. A smaller neighbour is enlarged."""

    def __init__(self, channels: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.entry = ConvNorm(2 * channels, 2 * channels)
        self.first = CSPStage(channels, hidden, depth)
        self.second = CSPStage(hidden, hidden, depth)
        self.exit = ConvNorm(2 * channels + 2 * hidden, channels)

    def forward(self, neighbour: Tensor, level: Tensor) -> Tensor:
        halves = self.entry(torch.cat([enlarged_to(level, neighbour), level], 1))
        second_half = channels_last_gradient(halves).chunk(2, 1)[1]
        first = self.first(second_half.contiguous(memory_format=torch.channels_last))
        return self.exit(torch.cat([halves, first, self.second(first)], 1))

    def fused(self) -> nn.Module:
        return _FusedFusionBlock(self)


class _FusedFusionBlock(nn.Module):
    """The entry is cut into quarters. No map is then joined or split for it, and it meets a neighbour still small."""

    def __init__(self, block: FusionBlock) -> None:
        super().__init__()
        self.first, self.second, self.exit = block.first, block.second, block.exit
        halves = [block.entry.get_parameter(f"0.{name}").detach().chunk(2) for name in ("weight", "bias")]
        self.of_neighbour = nn.ModuleList(_pointwise(weight.chunk(2, 1)[0], None) for weight in halves[0])
        self.of_level = nn.ModuleList(_pointwise(w.chunk(2, 1)[1], bias) for w, bias in zip(*halves, strict=True))

    def forward(self, neighbour: Tensor, level: Tensor) -> Tensor:
        halves = [
            F.silu(of_level(level) + enlarged_to(level, of_neighbour(neighbour)))
            for of_level, of_neighbour in zip(self.of_level, self.of_neighbour, strict=True)
        ]
        first = self.first(halves[1])
        return self.exit(torch.cat([*halves, first, self.second(first)], 1))


@torch.no_grad()
def fold_into(readers: Sequence[Any], source: Any) -> nn.Module:
    """Joins a 1×1 convolution to each that reads it, if that takes fewer products. Returns what is left of it."""
    outputs = sum(reader.out_channels for reader in readers)
    if source.in_channels * outputs >= (source.in_channels + outputs) * source.out_channels:
        return source
    for reader in readers:
        matrix = reader.weight.flatten(1)
        reader.bias = nn.Parameter(matrix @ source.bias + (0 if reader.bias is None else reader.bias))
        reader.weight = nn.Parameter((matrix @ source.weight.flatten(1))[..., None, None])
        reader.in_channels = source.in_channels
    return nn.Identity()


def _pointwise(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    conv = nn.Conv2d(weight.shape[1], weight.shape[0], 1, device="meta")
    conv.weight, conv.bias = nn.Parameter(weight.clone()), None if bias is None else nn.Parameter(bias.clone())
    return conv
