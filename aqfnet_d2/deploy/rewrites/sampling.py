"""Deformable attention as weighted sums of a table's rows.

GridSample fetches each channel of a sample on its own. In a table of tokens, a head's channels lie side by side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from aqfnet_d2.deploy.rewrites.graph import constant_at, library, readers
from aqfnet_d2.deploy.rewrites.layouts import to_tokens

_BILINEAR = {"align_corners": False, "mode": "bilinear", "padding_mode": "zeros"}
_CORNERS = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], "f")[..., None]  # Steps across and down.
_MOST_ROWS_A_LEVEL = 2**23  # Row numbers are computed in fp32, and the other levels are smaller.


class _Reading(NamedTuple):
    level: Any  # (1, C, H, W)
    grid: Any  # (heads, points, Q, 2), in -1..1
    weights: Any  # (heads, 1, points, Q)


def look_up_samples(decoder: Any) -> None:
    """Only for fixed shapes: OpenVINO cannot compile its embedding bags for others."""
    ops, tables = library().opset13, {}
    for node in decoder.get_ordered_ops():
        readings = _readings(node)
        if readings and not any(map(_readings, readers(node.output(0), "Add"))):
            levels, (heads, width, queries) = tuple(reading.level for reading in readings), node.shape
            if levels not in tables:
                tables[levels] = ops.reshape(ops.concat([to_tokens(level) for level in levels], 1), [-1, width], False)
            sums = ops.embedding_bag_packed_sum(tables[levels], *_rows_and_weights(readings, heads))
            read = ops.transpose(ops.reshape(sums, [queries, heads, width], False), [1, 2, 0])
            node.output(0).replace(read.output(0))


def _readings(node: Any) -> list[_Reading] | None:
    """The terms of a node that is `DeformableAttention`'s sum over points and levels."""
    given = [port.node for port in node.input_values()]
    if node.get_type_name() == "Add":
        first, second = (_readings(term) for term in given)
        return first + second if first and second else None
    if node.get_type_name() != "ReduceSum" or given[0].get_type_name() != "Multiply":
        return None
    samples, weights = given[0].input_values()
    if samples.node.get_type_name() != "GridSample" or samples.node.get_attributes() != _BILINEAR:
        return None
    value, grid = samples.node.input_values()
    level = value
    while level.node.get_type_name() == "Reshape":
        level = level.node.input_value(0)
    if samples.partial_shape.is_dynamic or weights.partial_shape.is_dynamic:
        return None
    (heads, width, *sides), (_, points, queries, _) = value.shape, grid.shape
    shapes = [list(port.shape) for port in (level, weights, node)]
    is_ours = shapes == [[1, heads * width, *sides], [heads, 1, points, queries], [heads, width, queries]]
    sums_points = np.ravel(constant_at(node.input_value(1))).tolist() == [2]
    fits = min(sides) >= 2 and heads * math.prod(sides) <= _MOST_ROWS_A_LEVEL
    return [_Reading(level, grid, weights)] if is_ours and sums_points and fits else None


def _rows_and_weights(readings: list[_Reading], heads: int) -> tuple[Any, Any]:
    """Both (Q·heads, 4·points): the four cells around each point.

    Cells are kept inside their level, and weigh nothing from one cell away, which is what padding with zeros does.
    """
    ops, points = library().opset13, [reading.grid.shape[1] for reading in readings]
    heights, widths = np.array([list(reading.level.shape)[2:] for reading in readings], "f").T
    starts = np.cumsum(heights * widths) - heights * widths
    heights, widths, starts = (np.repeat(values, points) for values in (heights, widths, starts))

    grid = ops.transpose(ops.concat([reading.grid for reading in readings], 1), [3, 2, 0, 1])
    weights = ops.transpose(ops.concat([reading.weights for reading in readings], 2), [3, 0, 1, 2])
    cells = []
    for axis, size, step in zip(ops.split(grid, 0, 2).outputs(), (widths, heights), _CORNERS, strict=True):
        place = ops.reshape(axis, [-1, heads, 1, sum(points)], False) * (size / 2) + (size - 1) / 2
        cells.append(ops.minimum(ops.relu(ops.floor(place)), size - 2))
        weights = weights * ops.relu(ops.subtract(np.float32(1), ops.abs(place - cells[-1] - step)))
    offsets = (starts + _CORNERS[1] * widths + _CORNERS[0]) * heads + np.arange(heads, dtype="f")[:, None, None]
    rows = ops.convert(ops.multiply(cells[1] * widths + cells[0], np.float32(heads)) + offsets, "i32")
    return ops.reshape(rows, [-1, 4 * sum(points)], False), ops.reshape(weights, [-1, 4 * sum(points)], False)
