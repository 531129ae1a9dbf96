"""What crosses the boundaries between the network, the loss and inference.

B images, Q queries, C classes, L decoder layers, N objects in the whole batch. Boxes are fractions of the
image, as cx, cy, w, h, except in `RankedBoxes`.
"""

from typing import NamedTuple

import numpy as np
import torch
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
    ignored: np.ndarray = np.zeros((0, 4))  # (M, 4) as x1, y1, x2, y2: crowds, cut objects and unlabelled regions
    ignored_images: np.ndarray = np.zeros(0, np.int64)  # (M,)


class NoisedQueries(NamedTuple):
    """Denoising queries. Their number is fixed; the slots left over are padding."""

    classes: Tensor  # (B, Q); C for padding
    boxes: Tensor  # (B, Q, 4)
    groups: Tensor  # (B, Q); from 1, and -1 for padding


class HeatMap(NamedTuple):
    logits: Tensor  # (B, H, W, C)
    boxes: Tensor  # (B, H·W, 4)
    cells: Tensor  # (B, Q): where the queries came from


class Proposals(NamedTuple):
    """The places that the decoder starts from, best first."""

    features: list[Tensor]
    content: Tensor  # (B, Q, width)
    logits: Tensor  # (B, Q, C)
    boxes: Tensor  # (B, Q, 4)
    counts: Tensor  # (B,): each image's own K, up to Q
    level_logits: Tensor | None = None
    heat_map: HeatMap | None = None  # In training only.

    def budget(self) -> int:
        return self.boxes.shape[1]

    def active(self) -> Tensor:
        return torch.arange(self.budget(), device=self.counts.device) < self.counts[:, None]

    def first(self, queries: int) -> "Proposals":
        kept = torch.arange(queries, device=self.counts.device)  # Unlike a slice, this exports with any length.
        content, logits, boxes = (x.index_select(1, kept) for x in (self.content, self.logits, self.boxes))
        return self._replace(content=content, logits=logits, boxes=boxes)


class Predictions(NamedTuple):
    """O outputs on one axis. Training: the L layers and, from D-FINE's decoder, the "pre" output and then the
    encoder's, which denoising queries lack. Evaluation: the last layer alone."""

    logits: Tensor  # (O, B, Q, C)
    boxes: Tensor  # (O, B, Q, 4)
    edge_logits: Tensor  # (L, B, Q, 4, bins)
    reference: Tensor  # (B, Q, 4): the box that the edges are measured against
    active: Tensor  # (B, Q): false past the image's own query count


class Outputs(NamedTuple):
    ordinary: Predictions
    denoised: Predictions | None
    level_logits: Tensor | None  # (B, levels), from CCM
    heat_map: HeatMap | None = None


class RankedBoxes(NamedTuple):
    """Rows by falling score. Those past an image's count are zeros."""

    boxes: Tensor  # (B, Q, 4) as x1, y1, x2, y2 in 0..1
    scores: Tensor  # (B, Q)
    classes: Tensor  # (B, Q)
    counts: Tensor  # (B,)
    levels: Tensor  # (B,): the count level that CCM gave; 0 without CCM
