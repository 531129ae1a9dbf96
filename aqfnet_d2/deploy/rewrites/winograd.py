"""3×3 convolutions in two thirds of the products, by Winograd's F(2, 3) down the columns."""

from typing import Any

import numpy as np

from aqfnet_d2.deploy.rewrites.graph import constant_at, library, nodes, readers
from aqfnet_d2.deploy.rewrites.layouts import to_map, to_tokens

_FEWEST_CHANNELS = 64  # With fewer, the sums cost what the products save.
_SIZE_KEEPING = dict.fromkeys(("strides", "pads_begin", "pads_end", "dilations"), [1, 1])
_POINTWISE = ("Add", "Multiply", "Relu", "Sigmoid", "Swish")

# Each of the four products has a mix of input rows, where that starts relative to the pair of output rows, and a mix of
# the kernel's three rows.
_PRODUCTS = [
    ([1, 0, -1], -1, [1, 0, 0]),
    ([1, 1], 0, [0.5, 0.5, 0.5]),
    ([-1, 1], 0, [0.5, -0.5, 0.5]),
    ([1, 0, -1], 0, [0, 0, 1]),
]


def share_products_between_rows(model: Any) -> None:
    """Two rows of output come from four 1×3 convolutions, where they would take six."""
    ops = library().opset13
    for node in filter(_gains, nodes(model, "Convolution")):
        x, kernel = node.input_value(0), constant_at(node.input_value(1))
        factors = ((_mixed_rows(x, rows, first), np.array([mix], "f") @ kernel) for rows, first, mix in _PRODUCTS)
        a, b, c, d = (ops.convolution(*pair, [1, 1], [0, 1], [0, 1], [1, 1]) for pair in factors)
        # After the rows are interleaved, a bias or an activation would make OpenVINO copy the map to planes.
        chain = _pointwise_chain(node)
        side_by_side = ops.concat([_repeat(chain, half) for half in (b + c + a, b - c - d)], 3)
        chain[-1].output(0).replace(to_map(to_tokens(side_by_side), node.shape).output(0))


def _gains(convolution: Any) -> bool:
    kernel = constant_at(convolution.input_value(1))
    if kernel is None or kernel.dtype != np.float32 or kernel.shape[2:] != (3, 3):
        return False
    keeps_size = all(convolution.get_attributes()[key] == value for key, value in _SIZE_KEEPING.items())
    batch, _, height, _ = convolution.shape
    return keeps_size and min(kernel.shape[:2]) >= _FEWEST_CHANNELS and batch == 1 and height % 2 == 0


def _mixed_rows(x: Any, weights: list[int], first: int) -> Any:
    """Half as many rows: row i is the weighted sum of those from 2i + first on."""
    kernel = np.tile(np.array(weights, "f")[:, None], (x.shape[1], 1, 1, 1, 1))
    above, below = [-first, 0], [first + len(weights) - 2, 0]
    return library().opset13.group_convolution(x, kernel, [2, 1], above, below, [1, 1])


def _pointwise_chain(start: Any) -> list[Any]:
    """A node, and the steps after it that treat every pixel alike."""
    chain = [start]

    def continues(step: Any) -> bool:
        others = (port for port in step.input_values() if port not in [node.output(0) for node in chain])
        return all(set(list(port.shape)[-2:]) <= {1} for port in others)

    while step := next(filter(continues, readers(chain[-1].output(0), *_POINTWISE)), None):
        chain.append(step)
    return chain


def _repeat(chain: list[Any], start: Any) -> Any:
    """The chain's steps, from another start."""
    made = {chain[0].output(0): start.output(0)}
    for step in chain[1:]:
        build = getattr(library().opset13, step.get_type_name().lower())
        made[step.output(0)] = build(*(made.get(port, port) for port in step.input_values())).output(0)
    return made[chain[-1].output(0)]
