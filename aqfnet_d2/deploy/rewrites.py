"""Changes to an OpenVINO model that make it quicker, or let it be cut in two."""

import math
from collections.abc import Callable
from typing import Any

from aqfnet_d2.deploy.extras import import_extra

_LARGE_MATRIX = 128 * 128


def _library() -> Any:
    return import_extra("openvino", "openvino")


def _nodes(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def make_shapes_constant(model: Any) -> None:
    """The decoder asks the encoder's tensors for the batch size, which would tie it to them."""
    for node in _nodes(model, "ShapeOf"):
        if (shape := node.input(0).get_partial_shape()).is_static:
            constant = _library().opset13.constant(list(shape.to_shape()), node.get_element_type())
            node.output(0).replace(constant.output(0))


def with_constant_input(model: Any, index: int, values: list[int]) -> Any:
    """A copy that ignores one of its inputs, and so knows every shape that follows from it."""
    fixed = model.clone()
    port = fixed.get_parameters()[index].output(0)
    port.replace(_library().opset13.constant(values, port.get_element_type()).output(0))
    fixed.validate_nodes_and_infer_types()
    return fixed


def drop_pooling_indices(model: Any) -> None:
    """Max pooling fills and reorders a map of indices even when nothing reads it."""
    for node in _nodes(model, "MaxPool"):
        settings = node.get_attributes()
        is_plain = set(settings.get("dilations", [])) == {1} and not any(settings["pads_begin"] + settings["pads_end"])
        if is_plain and set(settings["strides"]) == {1} and not node.output(1).get_target_inputs():
            shape = (settings[key] for key in ("strides", "pads_begin", "pads_end", "kernel"))
            node.output(0).replace(_library().opset1.max_pool(node.input_value(0), *shape).output(0))


def read_sums_as_tokens(model: Any) -> None:
    """A map is read as tokens for nothing, but a sum of maps is copied twice. Pooling by 1 makes it a plain map."""
    for node in _nodes(model, "Transpose"):
        source = node.input_value(0)
        if source.node.get_type_name() == "Add" and len(source.partial_shape) == 4:
            first, second = (port.partial_shape for port in source.node.input_values())
            if first == second:
                same = _library().opset1.avg_pool(source, [1, 1], [0, 0], [0, 0], [1, 1], True)
                node.input(0).replace_source_output(same.output(0))


def hand_over_maps_in_bf16(encoder: Any, decoder: Any) -> tuple[Any, Any]:
    """An fp32 output would make every residual sum that leads to it fp32 too."""
    library = _library()
    giver, taker = map(library.preprocess.PrePostProcessor, (encoder, decoder))
    for index, port in enumerate(encoder.outputs):
        if len(port.partial_shape) == 4:
            giver.output(index).tensor().set_element_type(library.Type.bf16)
            taker.input(index).tensor().set_element_type(library.Type.bf16)
    return giver.build(), taker.build()


def multiply_in_bf16(model: Any) -> None:
    """As autocast would, for attention and the large linear layers."""
    ops, types = _library().opset13, _library().Type

    def lower(node: Any, build: Callable[..., Any]) -> None:
        given = (ops.convert(p, types.bf16) if p.get_element_type().is_real() else p for p in node.input_values())
        node.output(0).replace(ops.convert(build(*given, **node.get_attributes()), types.f32).output(0))

    for node in _nodes(model, "ScaledDotProductAttention"):
        lower(node, ops.scaled_dot_product_attention)
    for node in _nodes(model, "MatMul"):
        shape = node.input(1).get_partial_shape()
        if shape.is_static and len(shape) == 2 and math.prod(shape.to_shape()) >= _LARGE_MATRIX:
            lower(node, ops.matmul)
