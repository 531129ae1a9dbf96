"""Depthwise convolution that keeps the map's size."""

import torch.nn.functional as F
from torch import Tensor, nn


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1) -> Tensor:
    """(B, C, H, W) with a (C, 1, kh, kw) kernel of odd sides."""
    padding = [side // 2 * dilation for side in weight.shape[2:]]
    return F.conv2d(x, weight, bias, 1, padding, dilation, weight.shape[0])


class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel: int | tuple[int, int], dilation: int = 1) -> None:
        super().__init__(channels, channels, kernel, padding="same", dilation=dilation, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv(x, self.weight, self.bias, self.dilation[0])
