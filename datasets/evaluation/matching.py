"""Greedy matching of detections to the truth, for all images at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Found(NamedTuple):
    """One image's detections, by falling score."""

    boxes: np.ndarray  # (N, 4) as x1, y1, x2, y2 in pixels
    scores: np.ndarray
    classes: np.ndarray

    def rows(self, which: np.ndarray | slice) -> "Found":
        return Found(self.boxes[which], self.scores[which], self.classes[which])


class Candidates(NamedTuple):
    """Pairs that overlap. Both indices run on through the images."""

    detections: np.ndarray
    truths: np.ndarray
    ious: np.ndarray

    def rows(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.detections[which], self.truths[which], self.ious[which])


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Elementwise, with broadcasting."""
    sides = (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(0)
    return sides[..., 0] * sides[..., 1]


def find_candidates(found: Sequence[np.ndarray], truth: Sequence[np.ndarray], min_iou: float) -> Candidates:
    """Takes each image's boxes. The pairs come by detection, then by falling IoU, then with the later truth first."""
    parts, first_detection, first_truth = [], 0, 0
    for ours, theirs in zip(found, truth, strict=True):
        across = (ours[:, None, 0] < theirs[:, 2]) & (ours[:, None, 2] > theirs[:, 0])
        rows, columns = np.nonzero(across & (ours[:, None, 1] < theirs[:, 3]) & (ours[:, None, 3] > theirs[:, 1]))
        shared = intersections(ours[rows], theirs[columns])
        ious = shared / (box_areas(ours)[rows] + box_areas(theirs)[columns] - shared)
        parts.append(Candidates(rows + first_detection, columns + first_truth, ious).rows(ious >= min_iou))
        first_detection, first_truth = first_detection + len(ours), first_truth + len(theirs)
    pairs = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    return pairs.rows(np.lexsort([-pairs.truths, -pairs.ious, pairs.detections]))


def match_greedily(pairs: Candidates, detections: int) -> np.ndarray:
    """Each detection, in order, takes its first free truth. Returns (detections,) truth indices, or -1.

    A round settles every detection whose first choice no earlier detection could still want.
    """
    matches = np.full(detections, -1)
    while len(pairs.detections):
        first_choice = np.diff(pairs.detections, prepend=-1) > 0
        first_claim = np.unique(pairs.truths, return_index=True)[1]
        settled = pairs.rows(first_claim[first_choice[first_claim]])
        matches[settled.detections] = settled.truths
        pairs = pairs.rows((matches[pairs.detections] < 0) & ~np.isin(pairs.truths, settled.truths))
    return matches
