"""PKIBlock (the paper's Fig. 7 and Eqs. 7 to 11). All maps are (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.depthwise import DepthwiseConv, depthwise_conv
from aqfnet_d2.modeling.layers import ConvNorm, Fusable

_KERNELS = (3, 5, 7, 9, 11)


class MultiKernelConv(Fusable):
    """x + Σ DW_k(x). Convolution is linear, so the five kernels and the identity are summed and applied once."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.branches = nn.ModuleList(DepthwiseConv(channels, kernel) for kernel in _KERNELS)

    def summed_kernel(self) -> tuple[Tensor, Tensor]:
        weights: list[Tensor] = [branch.get_parameter("weight") for branch in self.branches]
        weights.append(weights[0].new_ones(self.channels, 1, 1, 1))
        padded = [F.pad(weight, [(_KERNELS[-1] - weight.shape[-1]) // 2] * 4) for weight in weights]
        return torch.stack(padded).sum(0), torch.stack([b.get_parameter("bias") for b in self.branches]).sum(0)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv(x, *self.summed_kernel())

    def fused(self) -> nn.Module:
        conv = DepthwiseConv(self.channels, _KERNELS[-1], device="meta")
        conv.weight, conv.bias = map(nn.Parameter, self.summed_kernel())
        return conv


class BoxBlur(nn.Module):
    """A stride-1 average pool, as two strips: pooling kernels are several times slower than convolutions."""

    strip: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.register_buffer("strip", torch.full((channels, 1, side, 1), 1 / side), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv(depthwise_conv(x, self.strip, None), self.strip.transpose(2, 3), None)


@component
class PKIBlock(nn.Module):
    """Multi-kernel features y, gated by Context Anchor Attention A: the output is PW(y + y·A)."""

    def __init__(self, *, channels: int) -> None:
        super().__init__()
        self.entry = ConvNorm(channels, channels)
        self.multi_kernel = nn.Sequential(MultiKernelConv(channels), ConvNorm(channels, channels))
        self.anchor_attention = nn.Sequential(
            BoxBlur(channels, 7),
            ConvNorm(channels, channels),
            DepthwiseConv(channels, (1, 11)),
            DepthwiseConv(channels, (11, 1)),
            ConvNorm(channels, channels),
            nn.Sigmoid(),
        )
        self.exit = ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        y = self.multi_kernel(x)
        return self.exit(y + y * self.anchor_attention(x))
