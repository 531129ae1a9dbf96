"""Depthwise convolution as PyTorch does it."""

import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight


def padding(weight: Tensor, dilation: int) -> tuple[int, int]:
    return weight.shape[2] // 2 * dilation, weight.shape[3] // 2 * dilation


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int, stride: int = 1) -> Tensor:
    return F.conv2d(x, weight, bias, stride, padding(weight, dilation), dilation, weight.shape[0])


def weight_gradient(x: Tensor, weight: Tensor, gradient: Tensor, dilation: int) -> Tensor:
    return conv2d_weight(x, weight.shape, gradient, 1, padding(weight, dilation), dilation, len(weight))
