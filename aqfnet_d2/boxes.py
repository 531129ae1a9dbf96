"""Box arithmetic in NumPy. A box is x1, y1, x2, y2 on the last axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[..., :2], box_sides(boxes)], -1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Elementwise, with broadcasting."""
    sides = (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(0)
    return sides[..., 0] * sides[..., 1]


class Overlaps(NamedTuple):
    """Pairs of boxes from two sets. Both indices run on through the images."""

    first: np.ndarray
    second: np.ndarray
    ious: np.ndarray

    def rows(self, which: np.ndarray) -> "Overlaps":
        return Overlaps(self.first[which], self.second[which], self.ious[which])


def find_overlaps(first: Sequence[np.ndarray], second: Sequence[np.ndarray], min_iou: float) -> Overlaps:
    """Takes each image's two sets. The pairs come by first box, then by falling IoU, then by falling second box."""
    parts, first_start, second_start = [], 0, 0
    for ours, theirs in zip(first, second, strict=True):
        across = (ours[:, None, 0] < theirs[:, 2]) & (ours[:, None, 2] > theirs[:, 0])
        rows, columns = np.nonzero(across & (ours[:, None, 1] < theirs[:, 3]) & (ours[:, None, 3] > theirs[:, 1]))
        shared = intersections(ours[rows], theirs[columns])
        ious = shared / (box_areas(ours)[rows] + box_areas(theirs)[columns] - shared)
        parts.append(Overlaps(rows + first_start, columns + second_start, ious).rows(ious >= min_iou))
        first_start, second_start = first_start + len(ours), second_start + len(theirs)
    pairs = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
    return pairs.rows(np.lexsort([-pairs.second, -pairs.ious, pairs.first]))


def unrepeated(boxes: np.ndarray, min_iou: float, classes: np.ndarray | None = None) -> np.ndarray:
    """Which boxes, given best first, no better one that is kept overlaps; with `classes`, none of their class."""
    pairs = find_overlaps([boxes], [boxes], min_iou)
    rivals = pairs.first < pairs.second
    if classes is not None:
        rivals &= classes[pairs.first] == classes[pairs.second]
    kept = np.ones(len(boxes), dtype=bool)
    for better, worse in zip(pairs.first[rivals].tolist(), pairs.second[rivals].tolist(), strict=True):
        if kept[better]:
            kept[worse] = False
    return kept
