"""Reading an OpenVINO model's graph, and fixing its shapes."""

from typing import Any

from aqfnet_d2.deploy.extras import import_extra


def library() -> Any:
    return import_extra("openvino", "openvino")


def nodes(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def readers(port: Any, *kinds: str) -> list[Any]:
    return [node for target in port.get_target_inputs() if (node := target.get_node()).get_type_name() in kinds]


def constant_at(port: Any) -> Any:
    """The array that a port always gives, or None."""
    if port.node.get_type_name() == "Reshape" and (array := constant_at(port.node.input_value(0))) is not None:
        return array.reshape(port.shape)
    return port.node.data if port.node.get_type_name() == "Constant" else None


def make_shapes_constant(model: Any) -> None:
    """The decoder asks the encoder's tensors for the batch size, which would tie it to them."""
    for node in nodes(model, "ShapeOf"):
        if (shape := node.input(0).get_partial_shape()).is_static:
            constant = library().opset13.constant(list(shape.to_shape()), node.get_element_type())
            node.output(0).replace(constant.output(0))


def with_constant_input(model: Any, index: int, values: list[int]) -> Any:
    """A copy that ignores one of its inputs, and so knows every shape that follows from it."""
    fixed = model.clone()
    port = fixed.get_parameters()[index].output(0)
    port.replace(library().opset13.constant(values, port.get_element_type()).output(0))
    fixed.validate_nodes_and_infer_types()
    return fixed
