"""From the last layer's predictions to detections. Neither way uses NMS."""

from collections.abc import Iterable, Sequence

import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from aqfnet_d2.modeling.boxes import to_corners
from aqfnet_d2.modeling.structures import Outputs, Predictions, RankedBoxes


def best_pairs(outputs: Outputs) -> RankedBoxes:
    """The K best query × class pairs, which is what AP is measured on. A query can appear under two classes."""
    scores = _scores(outputs.ordinary)
    _, queries, classes = scores.shape
    best, pairs = scores.flatten(1).topk(queries)
    return _detections(outputs, pairs // classes, best, pairs % classes)


def best_classes(outputs: Outputs) -> RankedBoxes:
    """Each query under its best class, which is what a person wants to see."""
    scores, classes = _scores(outputs.ordinary).max(-1)
    best, queries = scores.topk(scores.shape[1])
    return _detections(outputs, queries, best, classes.gather(1, queries))


def _scores(predictions: Predictions) -> Tensor:
    return torch.where(predictions.active[..., None], predictions.logits[-1].sigmoid(), -1.0)


def _detections(outputs: Outputs, queries: Tensor, scores: Tensor, classes: Tensor) -> RankedBoxes:
    predictions = outputs.ordinary
    kept = predictions.active  # The first K queries are the active ones, and the first K rows are wanted.
    boxes = to_corners(predictions.boxes[-1]).clamp(0, 1).gather(1, queries[..., None].expand(-1, -1, 4))
    counts = kept.sum(1)
    levels = torch.zeros_like(counts) if outputs.level_logits is None else outputs.level_logits.argmax(1)
    return RankedBoxes(boxes * kept[..., None], scores * kept, classes * kept, counts, levels)


def to_instances(
    batches: Iterable[RankedBoxes], sizes: Iterable[Sequence[int]], threshold: float = 0.0
) -> list[Instances]:
    """One `Instances` per image, in the pixels of its (height, width)."""
    rows = []
    for batch in batches:
        counts = torch.minimum(batch.counts, (batch.scores >= threshold).sum(1)).tolist()
        rows += [(batch.boxes[i, :n], batch.scores[i, :n], batch.classes[i, :n]) for i, n in enumerate(counts)]
    results = []
    for (height, width), (corners, scores, classes) in zip(sizes, rows, strict=True):
        boxes = Boxes(corners.clone())
        boxes.scale(width, height)
        results.append(Instances((height, width), pred_boxes=boxes, scores=scores, pred_classes=classes))
    return results
