"""Depthwise convolution, padded to keep the map's size at stride 1, that stays quick with wide kernels."""

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.depthwise import on_gpu
from aqfnet_d2.modeling.depthwise.on_cpu import WideKernel
from aqfnet_d2.modeling.depthwise.plain import convolve


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1, stride: int = 1) -> Tensor:
    """(B, C, H, W) with a (C, 1, kh, kw) kernel of odd sides."""
    if x.is_cuda and on_gpu.cudnn_is_slow(weight, dilation, stride):
        return on_gpu.convolve(*_autocast(x, weight, bias), dilation)
    if x.is_cpu and weight.requires_grad and (weight.shape[3] > 3 or dilation > 1):
        return WideKernel.apply(*_autocast(x, weight, bias), dilation, stride)
    return convolve(x, weight, bias, dilation, stride)


def _autocast(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    dtype = torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
    return x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


class DepthwiseConv(nn.Conv2d):
    def __init__(
        self,
        channels: int,
        kernel: int | tuple[int, int],
        dilation: int = 1,
        stride: int = 1,
        device: str | None = None,
    ) -> None:
        super().__init__(channels, channels, kernel, stride, dilation=dilation, groups=channels, device=device)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv(x, self.weight, self.bias, self.dilation[0], self.stride[0])
