"""The protocol of the official VisDrone2018-DET toolkit, written from a reading of it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aqfnet_d2.boxes import find_overlaps
from aqfnet_d2.datasets.evaluation.matching import match_greedily
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.detections import Detections
from aqfnet_d2.files import write_text

_THRESHOLDS = np.arange(50, 100, 5) / 100
_CAPS = (1, 10, 100, 500)


def visdrone_scores(records: Sequence[Record], found: Sequence[Detections]) -> dict[str, float]:
    """AP at 500 detections an image, and AR at each cap, in percent."""
    scored = [(record, ~is_masked(record.boxes, record)) for record in records]
    truth = [record.classes[kept] for record, kept in scored]
    truth_boxes = [record.boxes[kept] for record, kept in scored]
    found = [f[~is_masked(f.boxes, r)][: _CAPS[-1]] for f, r in zip(found, records, strict=True)]
    truth_classes, classes = np.concatenate(truth), np.concatenate([f.classes for f in found])
    if not len(truth_classes):
        return {}
    ranks = np.concatenate([np.arange(len(f.scores)) for f in found])

    pairs = find_overlaps([f.boxes for f in found], truth_boxes, _THRESHOLDS[0])
    pairs = pairs.rows(classes[pairs.first] == truth_classes[pairs.second])
    hits = np.stack([match_greedily(pairs.rows(pairs.ious >= t), len(classes)) >= 0 for t in _THRESHOLDS])

    # A class weighs as much as the number of images that contain it.
    present, weights = np.unique(np.concatenate([np.unique(image) for image in truth]), return_counts=True)
    order = np.argsort(-np.concatenate([f.scores for f in found]), kind="stable")
    precisions, recalls = [], []
    for index in present:
        rows, objects = order[classes[order] == index], (truth_classes == index).sum()
        class_hits = hits[:, rows]
        precision = class_hits.cumsum(1) / np.arange(1, len(rows) + 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        precisions.append((envelope * class_hits).sum(1) / objects)
        recalls.append([(class_hits & (ranks[rows] < cap)).sum(1).mean() / objects for cap in _CAPS])

    ap, ar = (100 * np.average(values, 0, weights) for values in (precisions, recalls))
    scores = {
        "AP": ap.mean(),
        "AP50": ap[0],
        "AP75": ap[5],
        **{f"AR{cap}": r for cap, r in zip(_CAPS, ar, strict=True)},
    }
    return {name: float(value) for name, value in scores.items()}


def is_masked(boxes: np.ndarray, record: Record) -> np.ndarray:
    """Which boxes lie at least half in ignored regions, with the toolkit's rounding and its 1-based pixels."""
    if not len(record.ignored):
        return np.zeros(len(boxes), dtype=bool)
    size = np.array([record.width, record.height])
    start, sides = _whole_pixels(record.ignored)
    low, high = np.minimum(start - 1, size), np.minimum(start + sides, size)
    # The regions' edges cut the image into a few cells, each wholly masked or wholly clear.
    xs, ys = (np.unique([low[:, axis], high[:, axis]]) for axis in (0, 1))
    columns, rows = ((low[:, [a]] <= cuts[:-1]) & (cuts[1:] <= high[:, [a]]) for a, cuts in enumerate((xs, ys)))
    masked_cells = rows.T @ columns

    start, sides = _whole_pixels(boxes)
    start = np.minimum(start, size)
    widths, heights = (
        np.diff(cuts.clip(start[:, [axis]], start[:, [axis]] + sides[:, [axis]])) for axis, cuts in enumerate((xs, ys))
    )
    return ((heights @ masked_cells) * widths).sum(1) >= 0.5 * sides.prod(1)


def _whole_pixels(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x, y and w, h: rounded with halves up, and at least 1."""
    return np.floor(boxes[:, :2] + 0.5).clip(1), np.floor(boxes[:, 2:] - boxes[:, :2] + 0.5).clip(1)


def write_visdrone_results(
    records: Sequence[Record], found: Sequence[Detections], ids: Sequence[int], folder: Path
) -> None:
    """One text file an image, as the challenge server takes them."""
    folder.mkdir(parents=True, exist_ok=True)
    for record, image in zip(records, found, strict=True):
        rows = zip(image.boxes.tolist(), image.scores.tolist(), image.classes.tolist(), strict=True)
        lines = [f"{x:.2f},{y:.2f},{r - x:.2f},{b - y:.2f},{s:.6f},{ids[c]},-1,-1\n" for (x, y, r, b), s, c in rows]
        write_text(folder / f"{Path(record.file_name).stem}.txt", "".join(lines[: _CAPS[-1]]))
