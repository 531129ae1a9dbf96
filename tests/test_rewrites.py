"""Each rewrite of an OpenVINO model happens where it should, and keeps PyTorch's result."""

import numpy as np
import pytest
import torch
from torch import nn

from aqfnet_d2.deploy.on_openvino import compile_model
from aqfnet_d2.deploy.rewrites import layouts, sampling, winograd
from aqfnet_d2.deploy.rewrites.graph import library, nodes
from aqfnet_d2.modeling.decoder.deformable_attention import DeformableAttention, split_heads
from aqfnet_d2.modeling.layers import to_tokens


class Wrapped(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def converted(module, *inputs):
    traced = torch.jit.trace(module.eval(), inputs, check_trace=False)
    return library().convert_model(traced, example_input=inputs, input=[list(x.shape) for x in inputs])


def results(model, *inputs):
    return compile_model(model, {"INFERENCE_PRECISION_HINT": "f32"})([x.numpy() for x in inputs]).to_tuple()


def assert_same(model, module, *inputs):
    np.testing.assert_allclose(results(model, *inputs)[0], module(*inputs).detach(), atol=2e-4)


def attending(sizes):
    attention = DeformableAttention(32, 4, [3, 2])
    for parameter in attention.parameters():
        nn.init.normal_(parameter, std=0.3)
    module = Wrapped(lambda queries, boxes, *levels: attention(queries, boxes, split_heads(list(levels), 4)), attention)
    boxes = torch.rand(1, 200, 4) * 1.4 - 0.2  # Many samples fall on or beyond the edges.
    return module, [torch.randn(1, 200, 32), boxes, *(torch.randn(1, 32, *size) for size in sizes)]


@pytest.mark.parametrize(("sizes", "left"), [([(12, 7), (6, 4)], 0), ([(3, 2), (2, 2)], 0), ([(4, 2), (2, 1)], 1)])
def test_samples_are_looked_up_in_a_table(sizes, left):
    module, inputs = attending(sizes)
    sampling.look_up_samples(model := converted(module, *inputs))
    assert len(nodes(model, "GridSample")) == left and len(nodes(model, "EmbeddingBagPackedSum")) == 1
    assert_same(model, module, *inputs)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30])
def test_a_wild_box_reads_inside_the_table_and_spoils_no_other_query(value):
    module, inputs = attending([(12, 7), (6, 4)])
    sampling.look_up_samples(model := converted(module, *inputs))
    expected = module(*inputs).detach()
    inputs[1][0, 0] = value
    np.testing.assert_allclose(results(model, *inputs)[0][:, 1:], expected[:, 1:], atol=2e-4)


def test_a_map_is_read_as_tokens_once_for_the_model_and_for_its_output():
    conv, x = nn.Conv2d(8, 16, 1), torch.randn(1, 8, 4, 6)
    module = Wrapped(lambda x: (y := conv(x), to_tokens(y).sum(2)), conv)
    model = layouts.giving_tokens(converted(module, x), "f32")
    assert len(nodes(model, "Transpose")) == 1
    tokens, sums = results(model, x)
    np.testing.assert_allclose(tokens, to_tokens(conv(x)).detach(), atol=1e-5)
    np.testing.assert_allclose(sums, tokens.sum(2), atol=1e-5)


@pytest.mark.parametrize(("stride", "axis", "joins_left"), [(2, 1, 0), (1, 1, 1), (2, 2, 1)])
def test_a_strided_convolution_reads_joined_maps_apart(stride, axis, joins_left):
    inputs = torch.randn(1, 8, 9, 12), torch.randn(1, 5 if axis == 1 else 8, 9, 12)
    conv = nn.Conv2d(torch.cat(inputs, axis).shape[1], 16, 3, stride, 1)
    module = Wrapped(lambda *maps: conv(torch.cat(maps, axis)), conv)
    layouts.convolve_before_joining(model := converted(module, *inputs))
    assert len(nodes(model, "Concat")) == joins_left
    assert_same(model, module, *inputs)


def kernels(model):
    return [tuple(node.input_value(1).shape)[-2:] for node in nodes(model, "Convolution")]


@pytest.mark.parametrize("size", [(2, 1), (6, 9), (20, 12)])
def test_a_row_of_3x3_convolutions_becomes_1x3_ones(size):
    first, second, x = nn.Conv2d(64, 80, 3, padding=1), nn.Conv2d(80, 64, 3, padding=1), torch.randn(1, 64, *size)

    def network(x):
        summed = second(nn.functional.silu(first(x)))  # It is read twice, and once beside another map.
        return (summed.relu() * 2 + 1) * x + summed * summed.sigmoid()

    winograd.share_products_between_rows(model := converted(module := Wrapped(network, first, second), x))
    assert kernels(model).count((1, 3)) == 8
    assert_same(model, module, x)


@pytest.mark.parametrize(
    ("settings", "height"),
    [({"padding": 1}, 7), ({"padding": 0}, 8), ({"padding": 1, "stride": 2}, 8), ({"padding": 1, "dilation": 2}, 8)],
)
def test_other_convolutions_are_left_alone(settings, height):
    model = converted(nn.Conv2d(64, 64, 3, **settings), torch.randn(1, 64, height, 8))
    winograd.share_products_between_rows(model)
    assert kernels(model) == [(3, 3)]
