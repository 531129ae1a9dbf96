"""What crosses the boundaries between the network, the loss and inference.

B images, Q queries, C classes, L decoder layers, N objects in the whole batch. Boxes are fractions of the
image, as cx, cy, w, h, except in `RankedBoxes`.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Extent(NamedTuple):
    """How many training inputs would fit across and down an image. Only native-scale inference has other than 1."""

    across: float = 1.0
    down: float = 1.0


class Targets(NamedTuple):
    """A batch's objects, image after image, on the host."""

    boxes: np.ndarray  # (N, 4) float32
    classes: np.ndarray  # (N,) int64
    counts: np.ndarray  # (B,) int64


class NoisedQueries(NamedTuple):
    """Denoising queries. Their number is fixed; the slots left over are padding."""

    classes: Tensor  # (B, Q); C for padding
    boxes: Tensor  # (B, Q, 4)
    groups: Tensor  # (B, Q); from 1, and -1 for padding


class Encoded(NamedTuple):
    features: list[Tensor]  # (B, C, H, W) for each level
    level_logits: Tensor | None  # (B, levels), from CCM
    counts: Tensor | None  # (B,): each image's query budget


class Predictions(NamedTuple):
    """O outputs on one axis. Training: the L layers, the "pre" output, then the encoder's, which denoising
    queries lack. Evaluation: the last layer alone."""

    logits: Tensor  # (O, B, Q, C)
    boxes: Tensor  # (O, B, Q, 4)
    edge_logits: Tensor  # (L, B, Q, 4, bins)
    reference: Tensor  # (B, Q, 4): the box that the edges are measured against
    active: Tensor  # (B, Q): false past the image's own query count


class Outputs(NamedTuple):
    ordinary: Predictions
    denoised: Predictions | None
    level_logits: Tensor | None  # (B, levels), from CCM


class RankedBoxes(NamedTuple):
    """Rows by falling score. Those past an image's count are zeros."""

    boxes: Tensor  # (B, Q, 4) as x1, y1, x2, y2 in 0..1
    scores: Tensor  # (B, Q)
    classes: Tensor  # (B, Q)
    counts: Tensor  # (B,)
    levels: Tensor  # (B,): the count level that CCM gave; 0 without CCM
