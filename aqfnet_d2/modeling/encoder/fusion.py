"""The block that fuses two pyramid levels: D-FINE's RepNCSPELAN4. All maps are (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.modeling.layers import ConvNorm, Fusable, channels_last_gradient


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


class FusionBlock(nn.Module):
    """Two maps of C channels and equal size to one."""

    def __init__(self, channels: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.entry = ConvNorm(2 * channels, 2 * channels)
        self.first = CSPStage(channels, hidden, depth)
        self.second = CSPStage(hidden, hidden, depth)
        self.exit = ConvNorm(2 * channels + 2 * hidden, channels)

    def forward(self, resized: Tensor, level: Tensor) -> Tensor:
        halves = self.entry(torch.cat([resized, level], 1))
        second_half = channels_last_gradient(halves).chunk(2, 1)[1]
        first = self.first(second_half.contiguous(memory_format=torch.channels_last))
        return self.exit(torch.cat([halves, first, self.second(first)], 1))
