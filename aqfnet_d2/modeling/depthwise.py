"""Depthwise convolution, padded to keep the map's size at stride 1, that trains quickly on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.modeling.layers import Fusable


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1, stride: int = 1) -> Tensor:
    """(B, C, H, W) with a (C, 1, kh, kw) kernel of odd sides."""
    if x.is_cpu and weight.requires_grad and (weight.shape[3] > 3 or dilation > 1):
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        bias = None if bias is None else bias.to(dtype)
        return _WideKernelOnCPU.apply(x.to(dtype), weight.to(dtype), bias, dilation, stride)
    return _convolve(x, weight, bias, dilation, stride)


def _padding(weight: Tensor, dilation: int) -> tuple[int, int]:
    return weight.shape[2] // 2 * dilation, weight.shape[3] // 2 * dilation


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int, stride: int = 1) -> Tensor:
    return F.conv2d(x, weight, bias, stride, _padding(weight, dilation), dilation, weight.shape[0])


class _WideKernelOnCPU(torch.autograd.Function):
    """oneDNN has a fast backward pass only for undilated kernels up to 3 wide, but a fast forward pass for all.
    Both gradients are convolutions themselves, so they are computed as forward passes."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.dilation, context.stride = dilation, stride
        return _convolve(x, weight, bias, dilation, stride)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        (x, weight), dilation = context.saved_tensors, context.dilation
        if (stride := context.stride) > 1:  # As at stride 1, with no gradient for the outputs that were skipped.
            gradient, strided = torch.zeros_like(x), gradient
            gradient[:, :, ::stride, ::stride] = strided
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        per_image = [
            F.conv2d(image, kernel.transpose(0, 1), None, dilation, _padding(weight, dilation), 1, len(weight))
            for image, kernel in zip(x.split(1), gradient.split(1), strict=True)
        ]
        return (
            _convolve(gradient, weight.flip(2, 3), None, dilation),
            torch.cat(per_image).sum(0)[:, None],
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
            None,
        )


class DepthwiseConv(nn.Conv2d, Fusable):
    def __init__(self, channels: int, kernel: int | tuple[int, int], dilation: int = 1, stride: int = 1) -> None:
        super().__init__(channels, channels, kernel, stride, dilation=dilation, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv(x, self.weight, self.bias, self.dilation[0], self.stride[0])

    def fused(self) -> nn.Module:
        return plain_depthwise(self.weight, self.bias, self.dilation[0], self.stride[0])


def plain_depthwise(weight: Tensor, bias: Tensor | None, dilation: int = 1, stride: int = 1) -> nn.Conv2d:
    channels, _, height, width = weight.shape
    padding = _padding(weight, dilation)
    conv = nn.Conv2d(channels, channels, (height, width), stride, padding, dilation, channels, device="meta")
    conv.weight, conv.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
    return conv
