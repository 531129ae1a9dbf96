"""Large-Receptive-Field Enhancement (the paper's Figs. 3 to 5 and Eqs. 2 to 6). All maps are (B, C, H, W)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.alternatives import KernelChain
from aqfnet_d2.modeling.depthwise import DepthwiseConv
from aqfnet_d2.modeling.layers import Fusable, channel_mean_and_max, spatial_mean


class BSA(nn.Module):
    """Bidirectional Selective Aggregation: Σ aᵢ·cᵢ·pᵢ, with channel weights cᵢ and spatial weights pᵢ."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 32)
        # LayerNorm, because BatchNorm on a pooled vector cannot train with one image per device.
        self.squeeze = nn.Sequential(nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU())
        self.expansions = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, channels), nn.LayerNorm(channels), nn.ReLU()) for _ in range(3)
        )
        self.spatial = nn.Conv2d(2, 3, 7, padding=3)

    def forward(self, a0: Tensor, a1: Tensor, a2: Tensor) -> Tensor:
        s = a0 + a1 + a2
        z = self.squeeze(spatial_mean(s))
        c0, c1, c2 = (expand(z).sigmoid().to(s.dtype)[:, :, None, None] for expand in self.expansions)
        p0, p1, p2 = self.spatial(channel_mean_and_max(s)).sigmoid().split(1, 1)
        return a0 * c0 * p0 + a1 * c1 * p1 + a2 * c2 * p2


@component
class SDBConv(nn.Module):
    """Sparse Decomposed Broad Convolution: a 5×5 kernel, then two dilated strips, gate the input t."""

    def __init__(self, channels: int, selective: bool = True) -> None:
        super().__init__()
        self.local = DepthwiseConv(channels, 5)
        self.horizontal = DepthwiseConv(channels, (1, 11), dilation=3)
        self.vertical = DepthwiseConv(channels, (11, 1), dilation=3)
        self.bsa = BSA(channels) if selective else None
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, t: Tensor) -> Tensor:
        a0 = self.local(t)
        a1, a2 = self.horizontal(a0), self.vertical(a0)
        return t * self.mix(a0 + a1 + a2 if self.bsa is None else self.bsa(a0, a1, a2))


@component
class LREA(Fusable):
    """Large-kernel attention (LKA), then a convolutional feed-forward network (CFFN), each added with a scale λ.

    `large_kernel` takes the place of SDBConv in ablations.
    """

    def __init__(self, *, channels: int, ffn_ratio: int = 4, large_kernel: nn.Module | None = None) -> None:
        super().__init__()
        hidden = ffn_ratio * channels
        is_given = large_kernel is not None and not isinstance(large_kernel, SDBConv | KernelChain)
        large_kernel = SDBConv(channels) if large_kernel is None else large_kernel
        initialised = set(large_kernel.modules()) if is_given else set()  # A lab's own module keeps its start.
        self.lka_norm = nn.BatchNorm2d(channels)
        self.lka = nn.Sequential(
            nn.Conv2d(channels, channels, 1), nn.GELU(), large_kernel, nn.Conv2d(channels, channels, 1)
        )
        self.cffn_norm = nn.BatchNorm2d(channels)
        self.cffn = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), DepthwiseConv(hidden, 3), nn.GELU(), nn.Conv2d(hidden, channels, 1)
        )
        self.lka_scale = nn.Parameter(torch.full((channels,), 0.01))
        self.cffn_scale = nn.Parameter(torch.full((channels,), 0.01))
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d) and conv.bias is not None and conv not in initialised:
                fan_out = math.prod(conv.kernel_size) * conv.out_channels // conv.groups
                nn.init.normal_(conv.weight, std=math.sqrt(2 / fan_out))
                nn.init.zeros_(conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        u = self.lka_norm(x)
        x = x + (u + self.lka(u)) * self.lka_scale.to(x.dtype)[:, None, None]
        return x + self.cffn(self.cffn_norm(x)) * self.cffn_scale.to(x.dtype)[:, None, None]

    def fused(self) -> nn.Module:
        return _FusedLREA(self)


class _FusedLREA(nn.Module):
    """Both norms and both scales are folded into the 1×1 convolutions beside them, which saves four passes."""

    @torch.no_grad()
    def __init__(self, lrea: LREA) -> None:
        super().__init__()
        self.lka, self.cffn = lrea.lka, lrea.cffn
        gain, shift = _fold(lrea.lka_norm, self.lka, lrea.lka_scale)
        _fold(lrea.cffn_norm, self.cffn, lrea.cffn_scale)
        # x + λ·u is a gain on x and a constant.
        self.gain = nn.Parameter((1 + lrea.lka_scale * gain)[:, None, None])
        self.lka[-1].get_parameter("bias").add_(lrea.lka_scale * shift)

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gain.to(x.dtype) + self.lka(x)
        return x + self.cffn(x)


def _fold(norm: Any, branch: Any, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Makes `branch` equal to scale·branch(norm(x)). Returns the norm as a gain and a shift."""
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift, first, last = norm.bias - gain * norm.running_mean, branch[0], branch[-1]
    first.bias += first.weight.flatten(1) @ shift
    first.weight *= gain[:, None, None]
    last.weight *= scale[:, None, None, None]
    last.bias *= scale
    return gain, shift
