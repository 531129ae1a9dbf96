"""The GPU's depthwise operator: on a GPU with its Triton kernels, and elsewhere with what it falls back to."""

import sys

import pytest
import torch
import torch.nn.functional as F

from aqfnet_d2.modeling import depthwise
from aqfnet_d2.modeling.depthwise import on_gpu, plain

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def arguments(kernel, shape, has_bias=True):
    generator = torch.Generator().manual_seed(0)
    shapes = [shape, (shape[1], 1, *kernel), shape[1:2]][: 2 + has_bias]
    return [torch.randn(each, generator=generator) for each in shapes]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize(("kernel", "dilation"), [((1, 11), 3), ((7, 1), 1), ((11, 11), 1)])
@pytest.mark.parametrize(("shape", "has_bias"), [((3, 72, 29, 37), True), ((1, 72, 1, 2), False)])
def test_results_and_gradients_equal_pytorchs_in_double(dtype, tolerance, kernel, dilation, shape, has_bias):
    if (DEVICE.type, dtype) == ("cpu", torch.bfloat16):
        pytest.skip("PyTorch's own weight gradient is wrong in bf16 on a CPU, where this operator is never used")

    def results(convolve, *place):
        given = [each.to(dtype).to(*place).requires_grad_() for each in arguments(kernel, shape, has_bias)]
        y = convolve(*given, *[None] * (not has_bias))
        return [each.double().cpu() for each in (y, *torch.autograd.grad(y.square().sum(), given))]

    ours = results(lambda *given: on_gpu.convolve(*given, dilation), DEVICE)
    theirs = results(lambda *given: F.conv2d(*given, 1, "same", dilation, shape[1]), torch.float64)
    for mine, expected in zip(ours, theirs, strict=True):
        assert (mine - expected).norm() < tolerance * expected.norm()


def test_the_compiler_is_told_the_truth_about_it():
    given = [each.to(DEVICE).requires_grad_() for each in arguments((1, 11), (2, 16, 9, 14))]
    assert set(torch.library.opcheck(on_gpu.convolve, (*given, 3)).values()) == {"SUCCESS"}


def test_without_triton_it_falls_back_and_says_so(monkeypatch, caplog):
    monkeypatch.delattr(depthwise, "triton_kernels", raising=False)
    monkeypatch.setitem(sys.modules, f"{depthwise.__name__}.triton_kernels", None)
    assert on_gpu.working_kernels.__wrapped__(DEVICE) is plain
    assert "cuDNN" in caplog.text
