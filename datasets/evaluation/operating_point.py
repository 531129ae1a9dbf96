"""What a user of `Predictor` gets: one class a query, above a threshold. Matches are at an IoU of 0.5."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aqfnet_d2.boxes import box_areas, find_overlaps, intersections
from aqfnet_d2.datasets.evaluation.matching import match_greedily
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.detections import Detections

THRESHOLDS = np.arange(1, 100) / 100


class OperatingPoint(NamedTuple):
    precision: np.ndarray  # At each of THRESHOLDS.
    recall: np.ndarray
    f1: np.ndarray
    best: int  # The index of the best F1.
    confusion: np.ndarray  # (C + 1, C + 1) at that threshold: truth by row; the last row and column are background.

    def scores(self) -> dict[str, float]:
        curves = {"F1": self.f1, "precision": self.precision, "recall": self.recall}
        return {"threshold": float(THRESHOLDS[self.best])} | {k: 100 * float(v[self.best]) for k, v in curves.items()}


def operating_point(records: Sequence[Record], found: Sequence[Detections], num_classes: int) -> OperatingPoint:
    found = [_best_class_only(image) for image in found]
    truth = np.concatenate([record.classes[~record.crowd] for record in records])
    everything = Detections.joined(found)
    scores, classes = everything.scores, everything.classes
    excused = np.concatenate([_in_unlabelled_region(f.boxes, r) for f, r in zip(found, records, strict=True)])
    pairs = find_overlaps([f.boxes for f in found], [record.boxes[~record.crowd] for record in records], 0.5)

    hit = match_greedily(pairs.rows(classes[pairs.first] == truth[pairs.second]), len(scores)) >= 0
    hits, shown = (len(s) - np.searchsorted(np.sort(s), THRESHOLDS) for s in (scores[hit], scores[hit | ~excused]))
    f1 = 2 * hits / np.maximum(shown + len(truth), 1)
    ties = np.flatnonzero(f1 == f1.max())
    best = int(ties[len(ties) // 2])  # The middle of a plateau is the safest.

    above = scores >= THRESHOLDS[best]
    matches = match_greedily(pairs.rows(above[pairs.first]), len(scores))
    counted = above & ((matches >= 0) | ~excused)
    confusion = np.zeros((num_classes + 1, num_classes + 1), dtype=np.int64)
    np.add.at(confusion, (np.append(truth, num_classes)[matches[counted]], classes[counted]), 1)
    np.add.at(confusion[:, -1], np.delete(truth, matches[matches >= 0]), 1)
    return OperatingPoint(hits / np.maximum(shown, 1), hits / max(len(truth), 1), f1, best, confusion)


def _best_class_only(found: Detections) -> Detections:
    """A query that appears under several classes has the very same box each time."""
    rows = np.ascontiguousarray(found.boxes).view(f"V{4 * found.boxes.itemsize}")[:, 0]
    return found[np.sort(np.unique(rows, return_index=True)[1])]


def _in_unlabelled_region(boxes: np.ndarray, record: Record) -> np.ndarray:
    regions = np.concatenate([record.ignored, record.boxes[record.crowd]])
    return (intersections(boxes[:, None], regions) > 0.5 * box_areas(boxes)[:, None]).any(1)
