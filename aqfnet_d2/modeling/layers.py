"""Small layers that several modules share."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Fusable(nn.Module):
    """A layer with a cheaper form that is equal to it in evaluation."""

    def fused(self) -> nn.Module:
        raise NotImplementedError


def fuse(module: nn.Module, but: tuple[type, ...] = ()) -> nn.Module:
    """Rewrite a module that is in evaluation mode into its cheapest form. The original is used up."""
    for name, child in module.named_children():
        setattr(module, name, fuse(child, but))
    return module.fused().eval() if isinstance(module, Fusable) and not isinstance(module, but) else module


class _ChannelsLastGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return gradient.contiguous(memory_format=torch.channels_last)


def channels_last_gradient(x: Tensor) -> Tensor:
    """The identity. Slicing and sampling give gradients in other layouts, which slow every layer they then reach."""
    return _ChannelsLastGradient.apply(x) if x.requires_grad else x


class ConvNorm(Fusable):
    """Convolution, BatchNorm and an activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        act: type[nn.ReLU | nn.SiLU] | None = nn.SiLU,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.act = act() if act else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return channels_last_gradient(self.act(self.norm(self.conv(x))))

    def fused(self) -> nn.Module:
        conv = fuse_conv_bn_eval(self.conv, self.norm)
        return conv if isinstance(self.act, nn.Identity) else nn.Sequential(conv, type(self.act)(inplace=True))


class MLP(nn.Module):
    """Linear layers through the given widths, with ReLU between them."""

    def __init__(self, *widths: int, zero_output: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        if zero_output:
            for parameter in self.layers[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(F.relu(x) if index else x)
        return x


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Multi-head attention: (B, N, C) queries on (B, M, C) keys and values.

    `mask` is (B, 1 or heads, N or 1, M): true where a query may look, or a bias to add to its scores.
    """
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    width = int(query.shape[-1])
    if mask is not None and mask.is_floating_point():
        mask = mask.to(query.dtype)
    if query.is_cpu and query.dtype == torch.bfloat16:  # The fused kernel takes three times as long here.
        scores = (query * width**-0.5) @ key.mT
        if mask is not None:
            scores += mask if mask.is_floating_point() else torch.where(mask, 0, -torch.inf).to(scores.dtype)
        attended = scores.softmax(-1) @ value
    elif query.is_cuda and width % 8:  # A GPU's fused kernels need a multiple of 8.
        query, key, value = (F.pad(x, [0, -width % 8]) for x in (query, key, value))
        attended = F.scaled_dot_product_attention(query, key, value, mask, scale=width**-0.5)[..., :width]
    else:
        attended = F.scaled_dot_product_attention(query, key, value, mask)
    return attended.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    """Self-attention on (B, N, C) tokens, with a position code on queries and keys."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        for projection in (self.q_proj, self.k_proj, self.v_proj):
            nn.init.xavier_uniform_(projection.weight, gain=0.5**0.5)  # As one 3C × C matrix would get.
        for projection in (self.q_proj, self.k_proj, self.v_proj, self.out_proj):
            nn.init.zeros_(projection.bias)

    def forward(self, x: Tensor, position: Tensor, mask: Tensor | None = None) -> Tensor:
        placed = x + position
        return self.out_proj(attend(self.q_proj(placed), self.k_proj(placed), self.v_proj(x), self.heads, mask))


def enlarged_to(level: Tensor, x: Tensor) -> Tensor:
    """x, doubled if it is the coarser map. CUDA's autocast upsamples in fp32, which would double its bytes too."""
    return x if int(x.shape[2]) == int(level.shape[2]) else F.interpolate(x, scale_factor=2.0).to(level.dtype)


def to_tokens(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H·W, C). A view, for a channels-last map."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def to_map(tokens: Tensor, height: int, width: int) -> Tensor:
    """(B, H·W, C) to a channels-last (B, C, H, W)."""
    return tokens.unflatten(1, (height, width)).permute(0, 3, 1, 2)


def peak(x: Tensor, dim: int) -> Tensor:
    """The maximum along `dim`, which is kept. `amax` has the quicker forward pass and `max` the quicker backward."""
    return x.max(dim, keepdim=True).values if x.requires_grad else x.amax(dim, keepdim=True)


def _is_being_exported() -> bool:
    """Then no tensor is channels-last: each permute would be a copy, and a runtime reduces maps well as they are."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def channel_mean_and_max(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, 2, H, W)."""
    if _is_being_exported():
        return torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
    pixels = x.permute(0, 2, 3, 1)
    return torch.cat([pixels.mean(3, keepdim=True), peak(pixels, 3)], 3).permute(0, 3, 1, 2)


def spatial_mean(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, C)."""
    return x.mean((2, 3), keepdim=True).flatten(1) if _is_being_exported() else to_tokens(x).mean(1)


def spatial_max(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, C)."""
    return x.amax((2, 3), keepdim=True).flatten(1) if _is_being_exported() else peak(to_tokens(x), 1)[:, 0]
