"""cuDNN takes up to twenty times too long over strips and wide kernels, so they run in Triton where that works."""

import logging
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from aqfnet_d2.modeling.depthwise import plain

logger = logging.getLogger(__name__)


def cudnn_is_slow(weight: Tensor, dilation: int, stride: int) -> bool:
    height, width = weight.shape[2:]
    return stride == 1 and (height != width or width > 7 or dilation > 1)


@torch.library.custom_op("aqfnet::depthwise", mutates_args=())
def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """At stride 1. The result is channels-last."""
    return _channels_last(working_kernels(x.device).convolve(_channels_last(x), weight, bias, dilation))


@torch.library.custom_op("aqfnet::depthwise_weight_gradient", mutates_args=())
def _weight_gradient(x: Tensor, weight: Tensor, gradient: Tensor, dilation: int) -> Tensor:
    return working_kernels(x.device).weight_gradient(_channels_last(x), weight, gradient, dilation).contiguous()


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, _, ctx.dilation = inputs
    ctx.save_for_backward(x, weight)


def _backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
    (x, weight), gradient = context.saved_tensors, _channels_last(gradient)
    return (
        convolve(gradient, weight.flip(2, 3), None, context.dilation),
        _weight_gradient(x, weight, gradient, context.dilation) if context.needs_input_grad[1] else None,
        gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
        None,
    )


convolve.register_autograd(_backward, setup_context=_remember)
convolve.register_fake(lambda x, *_: torch.empty_like(x, memory_format=torch.channels_last))
_weight_gradient.register_fake(lambda x, weight, *_: weight.new_empty(weight.shape))


@cache
def working_kernels(device: torch.device) -> ModuleType:
    """Ours, if they build here and give PyTorch's result. Triton needs a C compiler, and a recent GPU."""
    try:
        from aqfnet_d2.modeling.depthwise import triton_kernels

        values = (torch.arange(2 * 8 * 9 * 7, device=device) % 5 - 2).float()  # Small integers sum exactly.
        x, weight = _channels_last(values.view(2, 8, 9, 7)), values[: 8 * 7].view(8, 1, 1, 7)
        with torch.autocast(device.type, enabled=False):
            ours, theirs = (
                (kernels.convolve(x, weight, None, 2), kernels.weight_gradient(x, weight, x, 2))
                for kernels in (triton_kernels, plain)
            )
        torch.testing.assert_close(ours, theirs, atol=0.1, rtol=0)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Compilers and drivers raise types of their own.
        logger.warning(f"Wide kernels run in cuDNN, which is slower, since Triton failed: {str(error).strip()[:200]!r}")
        return plain
    return triton_kernels
