"""Box arithmetic on centre-form boxes, (..., 4) as cx, cy, w, h. Everything broadcasts."""

import torch
from torch import Tensor

from aqfnet_d2.modeling.structures import Extent

_TINY = 1e-12


def to_corners(boxes: Tensor) -> Tensor:
    """To x1, y1, x2, y2. A decoded side can be negative; it counts as 0."""
    centre, half = boxes[..., :2], boxes[..., 2:].clamp(min=0) / 2
    return torch.cat([centre - half, centre + half], -1)


def from_corners(corners: Tensor) -> Tensor:
    low, high = corners[..., :2], corners[..., 2:]
    return torch.cat([(low + high) / 2, high - low], -1)


def logit(x: Tensor) -> Tensor:
    x = x.clamp(0, 1)
    return x.clamp(min=1e-5).log() - (1 - x).clamp(min=1e-5).log()  # Their ratio would overflow fp16.


def with_sides_in_crops(boxes: Tensor, extent: Extent) -> Tensor:
    """Sides as fractions of a training input, which is how the network has learnt to read them."""
    return boxes if extent == Extent() else _times(boxes, 1, 1, *extent)


def corrected(box_logits: Tensor, change: Tensor, extent: Extent) -> Tensor:
    """D-FINE's sigmoid(logits + change), which in a larger frame moves and sizes a box by as many pixels as in a crop.

    `box_logits` are those of boxes `with_sides_in_crops`.
    """
    if extent == Extent():
        return (change + box_logits).sigmoid()
    across, down = 1 / extent.across, 1 / extent.down
    return _times((_times(change.float(), across, down, 1, 1) + box_logits).sigmoid(), 1, 1, across, down)


def _times(boxes: Tensor, *factors: float) -> Tensor:
    """Without a tensor of the factors, whose copy to a GPU could not be graphed."""
    return torch.stack([value * factor for value, factor in zip(boxes.unbind(-1), factors, strict=True)], -1)


def iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Elementwise, where torchvision has all pairs or no broadcasting."""
    x1, y1, w1, h1 = first.unbind(-1)
    x2, y2, w2, h2 = second.unbind(-1)
    w1, h1, w2, h2 = (side.clamp(min=0) for side in (w1, h1, w2, h2))
    # Along one axis, overlap + hull = the sum of the two sides.
    overlap_x = torch.minimum((w1 + w2) / 2 - (x1 - x2).abs(), torch.minimum(w1, w2))
    overlap_y = torch.minimum((h1 + h2) / 2 - (y1 - y2).abs(), torch.minimum(h1, h2))
    intersection = overlap_x.clamp(min=0) * overlap_y.clamp(min=0)
    union = (w1 * h1 + w2 * h2 - intersection).clamp(min=_TINY)
    hull = ((w1 + w2 - overlap_x) * (h1 + h2 - overlap_y)).clamp(min=_TINY)
    iou = intersection / union
    return iou, iou + union / hull - 1
