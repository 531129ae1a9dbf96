"""Fewer copies of maps. OpenVINO calls them (B, C, H, W), but keeps them channels-last between convolutions."""

from typing import Any

import numpy as np

from aqfnet_d2.deploy.rewrites.graph import constant_at, library, nodes, readers

_CHANNELS_LAST = [0, 2, 3, 1]


def to_tokens(x: Any) -> Any:
    """(1, C, H, W) to (1, H·W, C), which costs nothing."""
    ops = library().opset13
    return ops.reshape(ops.transpose(x, _CHANNELS_LAST), [1, -1, x.shape[1]], False)


def to_map(tokens: Any, shape: Any) -> Any:
    """The inverse of `to_tokens`."""
    ops, (_, channels, height, width) = library().opset13, shape
    return ops.transpose(ops.reshape(tokens, [1, height, width, channels], False), [0, 3, 1, 2])


def drop_pooling_indices(model: Any) -> None:
    """Max pooling fills and reorders a map of indices even when nothing reads it."""
    for node in nodes(model, "MaxPool"):
        settings = node.get_attributes()
        is_plain = set(settings.get("dilations", [])) == {1} and not any(settings["pads_begin"] + settings["pads_end"])
        if is_plain and set(settings["strides"]) == {1} and not node.output(1).get_target_inputs():
            shape = (settings[key] for key in ("strides", "pads_begin", "pads_end", "kernel"))
            node.output(0).replace(library().opset1.max_pool(node.input_value(0), *shape).output(0))


def convolve_before_joining(model: Any) -> None:
    """A strided convolution of two joined maps is a sum of two, and the sum is a much smaller map than the join."""
    ops = library().opset13
    for node in nodes(model, "Convolution"):
        (joined, weights), settings = node.input_values(), node.get_attributes()
        is_pair = joined.node.get_type_name() == "Concat" and joined.node.get_input_size() == 2
        if is_pair and joined.node.get_attributes()["axis"] == 1 and settings["strides"] == [2, 2]:
            parts = joined.node.input_values()
            kernels = ops.variadic_split(weights, 1, [part.shape[1] for part in parts]).outputs()
            first, second = (ops.convolution(*pair, **settings) for pair in zip(parts, kernels, strict=True))
            node.output(0).replace((first + second).output(0))


def read_sums_as_tokens(model: Any) -> None:
    """A map is read as tokens for nothing, but a sum of maps is copied twice. Pooling by 1 makes it a plain map."""
    for node in nodes(model, "Transpose"):
        source = node.input_value(0)
        if source.node.get_type_name() == "Add" and len(source.partial_shape) == 4:
            first, second = (port.partial_shape for port in source.node.input_values())
            if first == second:
                same = library().opset1.avg_pool(source, [1, 1], [0, 0], [0, 0], [1, 1], True)
                node.input(0).replace_source_output(same.output(0))


def giving_tokens(encoder: Any, kind: Any) -> Any:
    """A map would be copied to planes on its way out. In fp32, it would make every sum that leads to it fp32 too."""
    ops = library().opset13
    given = (result.input_value(0) for result in encoder.get_results())
    ports = [ops.convert(_shared_tokens(port), kind).output(0) if len(port.shape) == 4 else port for port in given]
    return library().Model(ports, encoder.get_parameters())


def _shared_tokens(x: Any) -> Any:
    """Reading a map as tokens is free only if it is done once, so these also replace those that the model reads."""
    tokens = to_tokens(x)
    for transpose in readers(x, "Transpose"):
        if np.array_equal(constant_at(transpose.input_value(1)), _CHANNELS_LAST):
            for reshape in readers(transpose.output(0), "Reshape"):
                if reshape is not tokens and reshape.shape == tokens.shape:
                    reshape.output(0).replace(tokens.output(0))
    return tokens


def taking_tokens(decoder: Any, kind: Any) -> Any:
    """The other side of `giving_tokens`."""
    ops, parameters = library().opset13, decoder.get_parameters()
    for index, old in enumerate(parameters):
        if len(old.shape) == 4:
            parameters[index] = tokens = ops.parameter(to_tokens(old).shape, getattr(library().Type, kind))
            old.output(0).replace(to_map(ops.convert(tokens, old.get_element_type()), old.shape).output(0))
    return library().Model(decoder.get_results(), parameters)
