"""oneDNN has a fast backward pass only for undilated kernels up to 3 wide, but a fast forward pass for all."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from aqfnet_d2.modeling.depthwise.plain import convolve, padding


class WideKernel(torch.autograd.Function):
    """Both gradients are convolutions themselves, so they are computed as forward passes."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.dilation, context.stride = dilation, stride
        return convolve(x, weight, bias, dilation, stride)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        (x, weight), dilation = context.saved_tensors, context.dilation
        if (stride := context.stride) > 1:  # As at stride 1, with no gradient for the outputs that were skipped.
            gradient, strided = torch.zeros_like(x), gradient
            gradient[:, :, ::stride, ::stride] = strided
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        per_image = [
            F.conv2d(image, kernel.transpose(0, 1), None, dilation, padding(weight, dilation), 1, len(weight))
            for image, kernel in zip(x.split(1), gradient.split(1), strict=True)
        ]
        return (
            convolve(gradient, weight.flip(2, 3), None, dilation),
            torch.cat(per_image).sum(0)[:, None],
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
            None,
        )
