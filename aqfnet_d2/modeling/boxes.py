"""Box arithmetic on centre-form boxes, (..., 4) as cx, cy, w, h. Everything broadcasts."""

import torch
from torch import Tensor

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
