"""bf16 inside a model that is otherwise fp32."""

import math
from collections.abc import Callable
from typing import Any

from aqfnet_d2.deploy.rewrites.graph import library, nodes

_LARGE_MATRIX = 128 * 128


def multiply_in_bf16(model: Any) -> None:
    """As autocast would, for attention and the large linear layers."""
    ops, types = library().opset13, library().Type

    def lower(node: Any, build: Callable[..., Any]) -> None:
        given = (ops.convert(p, types.bf16) if p.get_element_type().is_real() else p for p in node.input_values())
        node.output(0).replace(ops.convert(build(*given, **node.get_attributes()), types.f32).output(0))

    for node in nodes(model, "ScaledDotProductAttention"):
        lower(node, ops.scaled_dot_product_attention)
    for node in nodes(model, "MatMul"):
        shape = node.input(1).get_partial_shape()
        if shape.is_static and len(shape) == 2 and math.prod(shape.to_shape()) >= _LARGE_MATRIX:
            lower(node, ops.matmul)
